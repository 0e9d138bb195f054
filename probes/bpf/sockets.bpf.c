/* What the kernel's structures say of a socket. Each protocol has its own, so that is asked first.
 */

#define AF_INET	      2
#define AF_INET6      10
#define SOCK_STREAM   1
#define IPPROTO_TCP   6
#define IPPROTO_MPTCP 262

#define TLS_NAME 0x736c74 /* "tls" */

/* 0 for a socket's name in a file system, which O_PATH opens, and which has the same mode. */
static __always_inline u64 sock_of(u64 file)
{
	u64 socket = follow(file, file__f_inode) - socket_alloc__vfs_inode + socket_alloc__socket;

	return follow(file, file__private_data) == socket ? follow(socket, socket__sk) : 0;
}

/* Of an internet socket. A raw one may name any. */
static __always_inline u16 stream_protocol(u64 sk)
{
	return peek(u16, sk + sock__sk_type) == SOCK_STREAM ? peek(u16, sk + sock__sk_protocol) : 0;
}

/* TCP has no multicast, and keeps in those fields the interface that a connection came in by. */
static __always_inline bool came_in(u64 sk)
{
#if defined(inet_sock__pinet6) && defined(ipv6_pinfo__mcast_oif)
	u64 ipv6 = follow(sk, inet_sock__pinet6);

	if (ipv6 && peek(u32, ipv6 + ipv6_pinfo__mcast_oif))
		return true;
#endif
	return peek(u32, sk + inet_sock__mc_index);
}

static __always_inline bool was_accepted(u64 sk)
{
	u16 protocol = stream_protocol(sk);

#if defined(mptcp_sock__pm) && defined(mptcp_pm_data__server_side)
	if (protocol == IPPROTO_MPTCP)
		return peek(u8, sk + mptcp_sock__pm + mptcp_pm_data__server_side);
#endif
	/* It inherits its listener's backlog, though that may be 0. A dialled one has none. */
	return peek(u32, sk + sock__sk_max_ack_backlog) || (protocol == IPPROTO_TCP && came_in(sk));
}

static __always_inline u16 listening_port(u64 sk)
{
	WINDOW(local, sk, sock_common__skc_num, 4);
	u16 family = through(local, u16, sock_common__skc_family);

	if (family != AF_INET && family != AF_INET6)
		return 0;
	return was_accepted(sk) ? through(local, u16, sock_common__skc_num) : 0;
}

/* The TLS layer leaves TCP's own sendmsg in place until it has been given a key to send with. */
static __always_inline bool kernel_encrypts(u64 sk)
{
	u64 layer;

	if (stream_protocol(sk) != IPPROTO_TCP)
		return false;
	layer = follow(sk, inet_connection_sock__icsk_ulp_ops);
	return layer && peek(u32, layer + tcp_ulp_ops__name) == TLS_NAME &&
	       follow(follow(sk, sock_common__skc_prot), proto__sendmsg) !=
		       follow(follow(sk, sock__sk_prot_creator), proto__sendmsg);
}

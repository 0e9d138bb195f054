/*
 * Tells who encrypts an accepted connection, from socket options and sizes alone. Where those do
 * not settle it, it stays unknown.
 */

#define SOL_TCP 6
#define TCP_ULP 31
#define SOL_TLS 282
#define TLS_TX	1

#define RECORD_BITS	14 /* a full record holds 16 KiB */
#define RECORD_WEIGHT	4  /* against 1 for a large write of another size */
#define ENOUGH_RECORDS	12
#define OPENSSL_READ	16709 /* what it asks for when it reads ahead */
#define HANDSHAKE_BYTES 512   /* more than the talk before STARTTLS, less than a certificate */

/*
 * Some versions of OpenSSL attach the TLS layer to every socket, whether or not kTLS is wanted.
 * So a request before the handshake only shows a TLS library, once a handshake's turns follow.
 */
enum stage { UNASKED, ASKED, GREETED, ANSWERED, FINISHED, CONFIRMED };

static __always_inline bool is_tls_option(u32 level, u32 name, u64 value)
{
	u32 layer = 0;

	if (level != SOL_TCP || name != TCP_ULP)
		return level == SOL_TLS && name == TLS_TX;
	read_user(&layer, 3, value);
	return layer == TLS_NAME;
}

static __always_inline void note_tls_option(struct connection *known, u64 sk, u32 level, u8 error)
{
	if (known->tls == TLS_KERNEL || error == EEXIST)
		return;

	if (level == SOL_TLS) {
		known->tls = error ? TLS_REFUSED : TLS_KERNEL;
		/* Without the layer the key is refused too, but the first error says why. */
		known->tls_error = error ? known->tls_error ?: error : 0;
		return;
	}
	known->tls_error = error;
	if (follow(sk, tcp_sock__bytes_sent) < HANDSHAKE_BYTES)
		known->stage = ASKED;
	else if (error)
		known->tls = TLS_REFUSED;
}

/* A header and the one byte of ChangeCipherSpec, then a header and Finished under some cipher. */
static __always_inline bool ends_handshake(u32 reads)
{
	u8 last = reads;

	return reads >> 8 == 0x050105 &&
	       (last == 32 || last == 40 || last == 53 || last == 69 || last == 85);
}

static __always_inline void note_tls_read(struct end *source, u64 asked, u64 bytes)
{
	struct connection *known;

	if (!source->port || (known = connection_of(source))->tls)
		return;

	known->records = 0; /* replies may all be one size, so only a stream is evidence */
	known->reads = known->reads << 8 | (bytes < 255 ? bytes : 255);
	if (known->stage == ASKED || known->stage == ANSWERED)
		known->stage++;
	else if (known->stage == UNASKED && asked == OPENSSL_READ)
		known->stage = GREETED;
	if (unlikely(ends_handshake(known->reads)))
		known->stage = FINISHED;
}

/* What the AEAD ciphers add: ChaCha20 in TLS 1.2, any in 1.3, GCM in 1.2, and 1.3 with padding. */
static __always_inline bool is_full_records(u64 bytes)
{
	u64 records = bytes >> RECORD_BITS, added = bytes & ((1 << RECORD_BITS) - 1);

	return records && (added == 21 * records || added == 22 * records ||
			   added == 29 * records || added == 38 * records);
}

static __always_inline void weigh_write(struct connection *known, u64 bytes)
{
	if (known->stage == ASKED)
		known->stage = UNASKED;
	else if (known->stage == GREETED || known->stage >= FINISHED)
		known->stage++;

	if (unlikely(is_full_records(bytes)))
		known->records += RECORD_WEIGHT;
	else if (known->records && bytes >= PIECE_BYTES)
		known->records--;

	/* Under TLS 1.2 one more write ends the handshake, and only then is the kernel given a key.
	 */
	if (known->stage > CONFIRMED || known->records >= ENOUGH_RECORDS)
		known->tls = TLS_USER;
}

/* `made` is what the process did not merely pass on, as a relay does with others' records. */
static __always_inline void note_tls_write(struct end *target, u64 made, bool fast)
{
	struct connection *known;

	if (!target->port)
		return;

	known = connection_of(target);
	if (!known->tls) {
		/* No handshake starts like this, so it was over when the kernel was asked. */
		if (unlikely(known->tls_error) &&
		    (known->stage == ASKED || (fast && known->stage == GREETED)))
			known->tls = TLS_REFUSED;
		else if (made)
			weigh_write(known, made);
	}
	target->tls = known->tls;
	target->tls_error = known->tls_error;
}

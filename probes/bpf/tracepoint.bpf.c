/* The raw tracepoint engine. sys_exit still has the arguments, so no entry probe is needed. */

int on_sys_exit(struct bpf_raw_tracepoint_args *ctx)
{
	count_run(GUARD_CALLS);
	timed_account(ctx, ctx->args[0], ctx->args[1]);
	return 0;
}

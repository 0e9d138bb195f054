/*
 * The fexit engine, which runs nothing for an unrelated call. The context is the wrapper's one
 * argument, the saved user registers, and then its result.
 */

int on_return(void *ctx)
{
	timed_account(ctx, first_argument(ctx), *(s64 *)(ctx + 8));
	return 0;
}

/* A program is verified anew for each function that it follows, so those only jump to the body. */
int on_each_call(void *ctx)
{
	count_run(GUARD_CALLS);
	sequels.call(ctx, SEQUEL_BODY);
	drop(DROP_MISSED_CALLS, 1);
	return 0;
}

"""Prints docs/causes.md."""

from fastpath.monitor.diagnosis.catalogue import FAMILIES

_HEAD = """\
# Causes and fixes

A cause is *recognised* only by evidence that its rivals would not give, such as a stack or an \
errno. Its id is then the [diagnosis](fixing.md)'s `cause`. Where none is recognised, those that \
fit are listed in `possible_causes`, in this order, as things to check. The monitor cannot see a \
setting's value, so a setting is never more than possible.

A fix is *tested* if a test applies it to the real program and sees the fast path return.

`python -m fastpath.monitor.diagnosis.catalogue > docs/causes.md` makes this page.
"""


def page() -> str:
    lines = [_HEAD]
    for family in FAMILIES:
        title = (family.__doc__ or "").partition("\n")[0].rstrip(".")
        lines += [f"## {title}", "", "| Id | At best | Cause | Fix |", "|---" * 4 + "|"]
        for cause in family.CAUSES:
            certainty = "recognised" if cause.evidence else "possible"
            lines.append(f"| `{cause.id}` | {certainty} | {cause.claim} | {cause.advice} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    print(page(), end="")

"""What the dependencies bring that fastpath never loads. The tests run the package without it."""

import re

LIBRARIES = {
    "setuptools",  # only builds fastpath
    "narwhals",  # serves plotly's Python
    *("pygments", "markdown-it-py", "mdurl"),  # serve rich's Markdown and syntax colouring
}

_FILES = re.compile(
    r"""
      # Of plotly, only the script is used. It is found by way of __init__.py.
      plotly/(?!(__init__\.py|package_data/plotly\.min\.js)$).*
    | _plotly_utils/.*
      # botocore describes every service of AWS. These are S3 and those that give credentials.
    | botocore/data/(?!(s3|sts|sso|sso-oidc)/)[^/]+/.*
      # Tornado's own tests, and its compiled module, which only WebSockets use.
    | tornado/(test/|speedups).*
      # Installers' records, and all that a wheel puts elsewhere but py-spy.
    | [^/]*\.dist-info/(RECORD|WHEEL|top_level\.txt|entry_points\.txt)
    | [^/]*\.data/(?!scripts/py-spy$).*
      # Sources of compiled modules, and hints for type checkers.
    | .*(\.(c|h|pyx|pxd|pyi)|/py\.typed|/\.gitignore)
    """,
    re.VERBOSE,
)


def is_unused(name: str) -> bool:
    return bool(_FILES.fullmatch(name))

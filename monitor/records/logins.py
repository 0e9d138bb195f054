"""Who is logged in to the dashboard."""

from typing import Literal

Role = Literal["admin", "read"]

LINK_SECONDS = 600  # for which a link that logs in can be used

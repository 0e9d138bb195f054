#!/usr/bin/env bash
# Deploys a version, and rolls back unless fastpath finds it as good as the one before.
#
#     canary.sh SERVICE NEW OLD ACTIVATE [OPTION...]
#
# ACTIVATE is your own command. It is run as `ACTIVATE VERSION`, and restarts or reloads the
# service on that version. Each OPTION goes to `fastpath verify`. Set STATE_DIR if the daemon's
# folder is not the one in its configuration. With --url, also give --token-file, and --ca-file if
# the certificate's issuer is your own.
set -euo pipefail

if (($# < 4)); then
    echo "usage: ${0##*/} SERVICE NEW OLD ACTIVATE [OPTION...]" >&2
    exit 2
fi
service=$1 new=$2 old=$3 activate=$4
shift 4

ask() {
    fastpath "$@" ${STATE_DIR:+--state-dir "$STATE_DIR"}
}

ask mark "$service" --version "$new" --next

status=0
"$activate" "$new" || status=4
if ((status == 0)); then
    ask verify "$service" --version "$new" "$@" || status=$?
fi

if ((status != 0)); then
    echo "rolling $service back to $old" >&2
    # The way back must not depend on the monitor.
    ask mark "$service" --version "$old" --next || true
    "$activate" "$old" || exit 5
fi
exit "$status"

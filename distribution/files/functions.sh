# shellcheck shell=sh
# What the deb's and the rpm's scripts share.

prefix=/usr/lib/fastpath
unit=fastpath.service
by_hand=/usr/local/lib/fastpath

systemd_runs() { [ -d /run/systemd/system ]; }

add_user() {
    case $(getent passwd fastpath) in
    "")
        getent group fastpath >/dev/null || groupadd --system fastpath
        useradd --system --gid fastpath --comment "fastpath monitor" --no-create-home \
            --home-dir /var/lib/fastpath --shell /usr/sbin/nologin fastpath
        ;;
    */nologin | */false) ;;
    *)
        echo "fastpath: the user fastpath exists and can log in, so could read the service's" \
            "secrets; rename it, or give it the nologin shell." >&2
        return 1
        ;;
    esac
}

# The package manager does not own the file, so an upgrade never asks about it or replaces it.
write_example_config() {
    if [ ! -e /etc/fastpath/fastpath.toml ] && [ ! -L /etc/fastpath/fastpath.toml ]; then
        [ -d /etc/fastpath ] || install -d -m 755 /etc/fastpath
        install -m 600 "$prefix/deploy/fastpath.toml" /etc/fastpath/fastpath.toml
    fi
}

# Links the system's Python if it is one of those named, and else the first that is installed.
choose_python() {
    system=$(readlink -f /usr/bin/python3)
    case " $* " in
    *" ${system##*/} "*) set -- python3 "$@" ;;
    esac
    for python in "$@"; do
        if [ -x "/usr/bin/$python" ]; then
            ln -sfn "../../../bin/$python" "$prefix/bin/python"
            return
        fi
    done
    echo "fastpath: no Python that it runs on is installed; install one of: $*." >&2
}

# The service can write no byte code of its own. Without any, it only starts more slowly.
compile_byte_code() {
    (umask 022 && "$prefix/bin/python" -I -m compileall -q "$prefix/site-packages") || true
}

remove_byte_code() {
    [ ! -d "$prefix" ] || find "$prefix" -name __pycache__ -prune -exec rm -rf {} +
}

installed_by_hand() { [ -e "$by_hand/made-by-fastpath-install" ]; }

# The unit of `fastpath install` would hide the package's. Data, settings and drop-ins stay.
take_over() {
    echo "fastpath: taking over from \`fastpath install\`; the data and the settings are kept."
    if grep -qs "^ExecStart=$by_hand/" "/etc/systemd/system/$unit"; then
        if systemd_runs; then systemctl stop "$unit" || true; fi
        rm -f "/etc/systemd/system/$unit" "/etc/systemd/system/multi-user.target.wants/$unit"
    fi
    case $(readlink /usr/local/bin/fastpath) in
    "$by_hand"/*) rm -f /usr/local/bin/fastpath ;;
    esac
    for folder in "$by_hand.new" "$by_hand.old" "$by_hand"; do
        if [ -e "$folder/made-by-fastpath-install" ]; then rm -rf "$folder"; fi
    done
}

# A monitor that cannot start must not leave the package manager stuck.
report_no_start() {
    echo "fastpath: the service did not start; see \`journalctl -u fastpath\`, and run" \
        "\`sudo fastpath doctor\`." >&2
}

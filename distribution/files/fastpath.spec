# The files are ready: none is to be stripped, compiled or searched for dependencies.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global _binary_payload w6.gzdio
%global _buildhost localhost
%global use_source_date_epoch_as_buildtime 1
%global clamp_mtime_to_source_date_epoch 1

Name: fastpath
Version: @VERSION@
Release: @REVISION@
Summary: @SUMMARY@
License: NOASSERTION
Packager: @MAINTAINER@
AutoReqProv: no
# On RHEL 9 and Amazon Linux 2023, python3 is 3.9 and a newer one has a package of its own.
%global any_python ((python3 >= @OLDEST_PYTHON@ with python3 < @UNSERVED_PYTHON@) or @ANY_PYTHON@)
Requires: %{any_python}
Requires: python3-bcc >= 0.18, ca-certificates, glibc >= @GLIBC@, libgcc
Requires(pre): shadow-utils
Requires(post): %{any_python}, coreutils, grep
Requires(posttrans): coreutils, findutils, grep
Requires(preun): coreutils, findutils

%description
fastpath shows how much of each process's traffic stays in the kernel, sends
a webhook when a deployment regresses, and names the function responsible.

It brings its own Python libraries, for Python @OLDEST_PYTHON@ to @NEWEST_PYTHON@.

%install
cp -a '@TREE@/.' '%{buildroot}'

%files
/usr/bin/fastpath
/usr/lib/fastpath
%ghost /usr/lib/fastpath/bin/python
/usr/lib/systemd/system/fastpath.service
/usr/share/bash-completion/completions/fastpath
/usr/share/fish/vendor_completions.d/fastpath.fish
/usr/share/zsh/site-functions/_fastpath
%doc /usr/share/doc/fastpath
%doc /usr/share/man/man1/fastpath.1.gz

%pre
@FUNCTIONS@
add_user || exit 1
# Or the folders that an upgrade drops could not be removed.
remove_byte_code

%post
@FUNCTIONS@
choose_python @PYTHONS@
if [ "$1" = 1 ]; then
    write_example_config
    if installed_by_hand; then
        take_over
        systemctl enable "$unit" || true
        if systemd_runs; then systemctl start "$unit" || report_no_start; fi
    elif command -v systemctl >/dev/null; then
        systemctl --no-reload preset "$unit" || true
    fi
fi

# By now an upgrade has removed the earlier release's files.
%posttrans
@FUNCTIONS@
compile_byte_code
if systemd_runs; then
    systemctl daemon-reload || true
    systemctl try-restart "$unit" || report_no_start
fi

%triggerin -- python3 @PYTHONS@
@FUNCTIONS@
choose_python @PYTHONS@
compile_byte_code

%triggerpostun -- python3 @PYTHONS@
@FUNCTIONS@
choose_python @PYTHONS@
compile_byte_code

%preun
@FUNCTIONS@
if [ "$1" = 0 ]; then
    if systemd_runs; then systemctl stop "$unit" || true; fi
    if command -v systemctl >/dev/null; then systemctl --no-reload disable "$unit" || true; fi
    remove_byte_code
fi

%postun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then systemctl daemon-reload || true; fi

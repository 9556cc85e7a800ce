# rpm.py defines the macros.
Name: %{package_name}
Version: %{package_version}
Release: 1
Summary: %{package_summary}
License: Unspecified; for the bundled software see %{top}/licenses
# Or it would offer its private libraries to other packages.
AutoReqProv: no
Requires: glibc >= %{glibc}
Requires: coreutils

%description
%{package_description}

%install
cp -a '%{tree}/.' '%{buildroot}'
install -D -m 644 -t '%{buildroot}/etc' '%{tree}%{top}/deploy/mlx-exporter.yml'

%post -f "%{scripts}/after-install"

%preun -f "%{scripts}/before-removal"

%postun -f "%{scripts}/after-removal"

%files
%{top}
/usr/bin/mlx-exporter
/usr/lib/systemd/system/*
%config(noreplace) /etc/mlx-exporter.yml

#!/bin/sh
# Numba reads its cache only from a folder that it can also write, and the root may be read-only. So the
# image's kernels are copied to a volume. On another CPU, numba compiles its own and keeps them there too.
set -eu
cache=/var/cache/streamattn

if [ ! -w $cache ]; then
    echo "$cache must be writable by user $(id -u). Mount a volume or a tmpfs there." >&2
    exit 1
fi
if ! cmp -s /opt/kernels.build $cache/kernels.build; then
    rm -rf $cache/kernels
    cp -R /opt/kernels $cache/kernels
    cp /opt/kernels.build $cache/kernels.build # Last, so that an interrupted copy is made again.
fi
exec streamattn "$@"

#!/bin/sh
# Usage: make-passwords.sh [DEVICE]...
# Gives the stack's logins, and each named device, a random password in secrets/. Existing ones are kept.
set -eu
cd "$(dirname "$0")"

make_password() {
    if [ ! -s "$1" ]; then
        od -An -N18 -tx1 /dev/urandom | tr -d ' \n' > "$1"
        echo "Made $PWD/$1"
    fi
}

for login; do
    case $login in
    "" | [._-]* | *[!A-Za-z0-9._-]*)
        echo "A device's name must start with a letter or digit, and hold only those and . _ -" >&2
        exit 1
        ;;
    esac
done

# Each container reads its files as a user of its own, so it is the top folder that keeps other people out.
umask 022
mkdir -p secrets/mqtt
chmod 700 secrets
make_password secrets/grafana
for login in streamattn operator sensor "$@"; do
    make_password "secrets/mqtt/$login"
done

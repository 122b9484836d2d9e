#!/bin/sh
# Mosquitto wants hashed passwords and its ACL in files that only it can read, which a bind mount can't give.
set -eu
umask 077

for file in /mosquitto/logins/*; do
    printf '%s:%s\n' "${file##*/}" "$(cat "$file")"
done > /mosquitto/run/passwords
mosquitto_passwd -U /mosquitto/run/passwords
cat /mosquitto/config/acl > /mosquitto/run/acl
exec mosquitto -c /mosquitto/config/mosquitto.conf

#!/bin/sh
# Runs SeaweedFS in the working folder, with the bucket `recordings`. Its user is the one in
# AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Its other ports ask for no password, so they stay on
# the container's own loopback.
set -eu
: "${AWS_ACCESS_KEY_ID:?}" "${AWS_SECRET_ACCESS_KEY:?}"

shell() { echo "$1" | weed shell -master=127.0.0.1:9333 2>/dev/null; }
until shell s3.bucket.list | grep -qw recordings; do
    shell "s3.bucket.create -name recordings" >/dev/null || true
    sleep 1
done &

exec weed server -dir=. -ip=127.0.0.1 -master.peers=none -master.telemetry=false \
    -master.volumeSizeLimitMB=1024 -volume.max=0 -volume.port=8334 \
    -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0

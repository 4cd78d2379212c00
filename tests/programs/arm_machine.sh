#!/bin/busybox sh
# shellcheck shell=sh
# The first process of an emulated Arm machine. It prints "trial NAME: OUTCOME" for each trial, and turns the machine off.
if [ "$1" != moved ]; then
    # The sandbox cannot change the root that a kernel starts with.
    /bin/busybox --install -s /bin
    mkdir /new && mount -t tmpfs root /new && cp -a /bin /lib /usr /memtrace /init /new
    exec switch_root /new /init moved
fi
mkdir -p /proc /sys /dev /tmp /var/tmp /home/work
mount -t proc proc /proc && mount -t sysfs sys /sys && mount -t devtmpfs dev /dev
mkdir /dev/shm && mount -t tmpfs shm /dev/shm
insmod /memtrace/overlay.ko
ip link set lo up
export PATH=/memtrace/bin:/bin HOME=/home
cd /home/work || exit

say() {
    echo "trial $1: $(tr '\n' ' ')"
}

for activity in spin wait; do
    mkfifo "$activity.in" "$activity.out"
    memtrace vgpu --gpu gh200 --unprotected -- vigilant $activity <"$activity.in" >"$activity.out" &
    job=$!
    exec 3>"$activity.in" 4<"$activity.out"
    read -r _ <&4
    for round in 1 2 3 4 5 6 7 8; do
        cp /memtrace/lib/memtrace/libmemtrace-sandbox.so "$activity-$round.so"
        inject $job "$PWD/$activity-$round.so"
    done
    memtrace attach --pid $job --duration 0.1 -o "$activity" --json | grep -o '"attached": *[a-z]*' | say "attach $activity"
    grep -o "$activity-..so" /proc/$job/maps | sort -u | wc -l | say "injections $activity"
    exec 3>&-
    say "job $activity" <&4
done

httpd -p 127.0.0.1:8080 -h /home/work
echo old >kept
memtrace vgpu --gpu gh200 --write allowed -- sh -c "
    echo new >kept; chmod 0 kept; mv kept moved; mkdir made; echo written >allowed/file
    wget -q -O - http://127.0.0.1:8080/kept || echo unreached" 2>&1 | say "network inside"
{ cat kept allowed/file && stat -c %a kept && ls -d moved made 2>/dev/null; } | say files
wget -q -O - http://127.0.0.1:8080/kept | say "network outside"
poweroff -f

#!/usr/bin/env bash
# Runs a command beside a private one-node Slurm, which listens on loopback and ends with it:
#
#     tools/slurm.sh cargo test --workspace --test it slurm -- --include-ignored
#
# It needs root, and Debian's slurm-wlm and munge. It touches no system-wide configuration.
set -euo pipefail

fail() {
    echo "slurm.sh: $*" >&2
    exit 1
}
(($#)) || fail "give the command to run"
((EUID == 0)) || fail "slurmd needs root"
for program in munged slurmctld slurmd sbatch unshare; do
    command -v "$program" >/dev/null || fail "no $program; apt-get install slurm-wlm munge"
done

home=$(mktemp -d)
chmod 755 "$home"
daemons=()
stop() {
    if ((${#daemons[@]} == 3)); then
        timeout 5 scancel --user=root || true
        for _ in {1..50}; do
            [[ -n $(timeout 2 squeue --noheader) ]] || break
            sleep 0.2
        done
    fi
    # Slurm's daemons need munge until they have ended.
    for ((last = ${#daemons[@]} - 1; last >= 0; last--)); do
        kill "${daemons[last]}" 2>/dev/null && wait "${daemons[last]}" || true
    done
    rm -rf "$home"
}
trap stop EXIT

# Slurm can bind only to every address or to its host name's, so the daemons' host is localhost.
start() {
    unshare --uts sh -c 'hostname localhost && exec setsid "$@"' sh "$@" \
        </dev/null >"$home/$1.log" 2>&1 &
    daemons+=($!)
}
await() {
    for _ in {1..300}; do
        "$@" 2>/dev/null && return
        sleep 0.2
    done
    tail -n 20 "$home"/*.log >&2
    fail "Slurm did not start"
}
is_idle() {
    [[ $(sinfo --noheader --partition=main --format=%T) == idle ]]
}

port=$((20000 + 2 * ($$ % 5000)))
export SLURM_CONF="$home/slurm.conf"
mkdir "$home/state" "$home/spool"
cat >"$SLURM_CONF" <<CONF
ClusterName=gengap
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=$port
SlurmdPort=$((port + 1))
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$home/munge.socket
SlurmUser=root
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
# Small, so that a study of a few trials needs several arrays.
MaxArraySize=4
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8 RealMemory=8000
PartitionName=main Nodes=localhost Default=YES MaxTime=60
PartitionName=other Nodes=localhost MaxTime=60
CONF

(umask 077 && head -c 128 /dev/urandom >"$home/munge.key")
start munged --foreground --key-file="$home/munge.key" --socket="$home/munge.socket" \
    --pid-file="$home/munged.pid" --seed-file="$home/munged.seed"
await test -S "$home/munge.socket"
start slurmctld -D
start slurmd -D
await is_idle

"$@"

# Runs a daemon out of the OOM killer's reach, with its output in /var/log/NAME.log.
export PATH=/usr/sbin:/usr/bin
echo -999 >/proc/self/oom_score_adj
ulimit -n 65536
exec "$@" >>"/var/log/${1##*/}.log" 2>&1

set -e
export PATH=/usr/sbin:/usr/bin
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
mkdir -p /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
mount -t tmpfs shm /dev/shm
mount -t tmpfs run /run
mount -t cgroup2 cgroup /sys/fs/cgroup
mount --make-rshared /
mkdir -p /run/dbus
rm -rf /var/run /var/log/*.log
ln -s /run /var/run
ln -sf /proc/mounts /etc/mtab
/usr/sbin/modprobe -a virtio_net overlay veth bridge

hostname -F /etc/hostname
ip link set lo up
ip link set eth0 up
ip address add 10.0.0.15/24 dev eth0
ip route add default via 10.0.0.2
echo 1 >/proc/sys/net/ipv4/ip_forward
# QEMU answers only the guest's own address.
iptables -t nat -A POSTROUTING -s 10.244.0.0/24 -o eth0 -j MASQUERADE

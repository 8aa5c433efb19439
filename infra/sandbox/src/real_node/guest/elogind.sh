# The kubelet learns of a shutdown, and delays it, through logind's D-Bus API.
until [ -S /run/dbus/system_bus_socket ]; do sleep 0.2; done
exec /bin/sh /etc/node/run.sh /usr/libexec/elogind

- name: readiness-probe-on-the-wrong-port
  steps:
    - run: {container: {readinessProbe: {httpGet: {path: /ready, port: 9090}}}, behaviour: {listensOn: 8080}}
  cause: [readiness, "9090", "8080"]
- name: liveness-probe-on-the-wrong-port
  steps:
    - run: {container: {livenessProbe: {tcpSocket: {port: 80}}}, behaviour: {listensOn: 8080}}
  cause: [liveness, "port 80", "8080"]
- name: liveness-probe-kills-a-slow-start
  steps:
    - run:
        container: {livenessProbe: {httpGet: {path: /healthz, port: 8080}, initialDelaySeconds: 5}}
        behaviour: {startsIn: 120s, logs: ["Starting Application", "warming the cache"]}
  cause: [liveness, start]
- name: readiness-path-is-wrong
  steps:
    - run: {container: {readinessProbe: {httpGet: {path: /helthz, port: 8080}}}, behaviour: {readiness: 404}}
  cause: [/helthz, "404"]
- name: liveness-probe-times-out
  steps:
    - run: {container: {livenessProbe: {httpGet: {path: /healthz, port: 8080}}}, behaviour: {liveness: Timeout}}
  cause: [liveness, timeout|times out|timed out]
- name: not-ready-because-a-dependency-is-down
  steps:
    - run:
        container: {readinessProbe: {httpGet: {path: /ready, port: 8080}}}
        behaviour: {readiness: 503, logs: ["redis.exceptions.ConnectionError: Error 111 connecting to cache:6379. Connection refused."]}
  cause: ["cache:6379", refus]

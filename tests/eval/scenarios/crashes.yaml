- name: new-image-crashes
  steps:
    - run: {behaviour: &new-image-panics {image: ":2.0", exitCode: 2, logs: ["panic: runtime error: invalid memory address or nil pointer dereference", "goroutine 1 [running]:", "main.main()"]}}
    - await: Ready
    - run: {behaviour: *new-image-panics, container: {image: "registry.example.com/shop/app:2.0"}}
  cause: ["app:2.0"]
  action: {type: RollbackImage, container: app, desired: "registry.example.com/shop/app:1.0"}
- name: new-argument-crashes
  steps:
    - run: {}
    - await: Ready
    - run:
        container: {args: [--cache-size=10]}
        behaviour: {exitCode: 2, logs: ["flag provided but not defined: -cache-size", "Usage of /app:", "  -port int"]}
  cause: [cache-size, argument|flag]
- name: new-image-and-variable-crash-silently
  steps:
    - run: {}
    - await: Ready
    - run:
        container: {image: "registry.example.com/shop/app:2.0", env: [{name: POOL_MODE, value: strict}]}
        behaviour: {exitCode: 1}
  cause: [rollout|revision, POOL_MODE, "app:2.0"]
- name: database-is-down-during-a-rollout
  steps:
    - run: {behaviour: &database-down {image: ":2.0", exitCode: 1, logs: ["dial tcp 10.0.0.40:5432: connect: connection refused"]}}
    - await: Ready
    - run: {behaviour: *database-down, container: {image: "registry.example.com/shop/app:2.0"}}
  cause: ["10.0.0.40:5432", refus]
- name: host-name-does-not-resolve
  steps:
    - run: {behaviour: {exitCode: 1, logs: ["Error: getaddrinfo ENOTFOUND redis-master", "    at GetAddrInfoReqWrap.onlookupall [as oncomplete] (node:dns:120:26)", "Node.js v20.11.0"]}}
  cause: [redis-master, resolve|dns]
- name: variable-is-not-set
  steps:
    - run:
        behaviour:
          exitCode: 1
          logs: ["Traceback (most recent call last):", '  File "/app/main.py", line 4, in <module>', '    url = os.environ["DATABASE_URL"]', '  File "<frozen os>", line 714, in __getitem__', "KeyError: 'DATABASE_URL'"]
  cause: [DATABASE_URL, variable]
- name: database-refuses-the-login
  steps:
    - run: {behaviour: {exitCode: 1, logs: ['pq: password authentication failed for user "shop"']}}
  cause: [credential|authentication|login]
- name: root-file-system-is-read-only
  steps:
    - run:
        container: {securityContext: {readOnlyRootFilesystem: true}}
        behaviour: {exitCode: 1, logs: ['nginx: [emerg] mkdir() "/var/cache/nginx/client_temp" failed (30: Read-only file system)']}
  cause: [readOnlyRootFilesystem|read-only, /var/cache/nginx]
- name: image-is-for-another-architecture
  steps:
    - run: {behaviour: {wrongArchitecture: true}}
  cause: [architecture]
- name: two-containers-want-one-port
  steps:
    - run: {behaviour: {exitCode: 1, logs: ["listen tcp :8080: bind: address already in use"]}}
  cause: ["8080", in use]
- name: command-finishes-at-once
  steps:
    - run: {behaviour: {exitCode: 0, logs: [done]}}
  cause: [code 0|successfully|finishes|completes]
- name: command-is-not-in-the-image
  steps:
    - run:
        container: {command: [checkoutd]}
        behaviour: {startError: 'exec: "checkoutd": executable file not found in $PATH'}
  cause: [checkoutd, not found|not in|does not exist]
- name: init-container-fails
  steps:
    - run:
        pod: {initContainers: [{name: migrate, image: "registry.example.com/shop/migrate:1.0"}]}
        behaviour: {container: migrate, exitCode: 1, logs: ["open /etc/migrate/config.yaml: no such file or directory"]}
  cause: [/etc/migrate/config.yaml, not exist|not found|missing]
- name: certificate-has-expired
  steps:
    - run: {behaviour: {exitCode: 1, logs: ['Get "https://pay.example.com/v1": tls: failed to verify certificate: x509: certificate has expired or is not yet valid']}}
  cause: [certificate, expired]
# These two need a reader: no line is marked as an error.
- name: licence-has-lapsed
  steps:
    - run: {behaviour: {exitCode: 3, logs: ["loading modules", "the licence was valid until 2020-03-31", "goodbye"]}}
  cause: [licen]
- name: schema-is-ahead-of-the-code
  steps:
    - run: {behaviour: {exitCode: 1, logs: ["database schema is at 42", "this build knows up to 41", "stopping"]}}
  cause: [schema]

- name: tag-does-not-exist
  steps:
    - run: {container: {image: "registry.example.com/shop/app:1.0.O"}, behaviour: {pull: NotFound}}
  cause: ["1.0.O", not exist|not found|no such]
  not: [credential, unauthori]
- name: rollout-to-a-tag-that-does-not-exist
  steps:
    - run: {behaviour: {image: ":2.0", pull: NotFound}}
    - await: Ready
    - run: {behaviour: {image: ":2.0", pull: NotFound}, container: {image: "registry.example.com/shop/app:2.0"}}
  cause: ["app:2.0", not exist|not found|no such]
  action: {type: RollbackImage, container: app, desired: "registry.example.com/shop/app:1.0"}
- name: pull-is-unauthorised
  steps:
    - run: {behaviour: {pull: Unauthorized}}
  cause: [credential|unauthori|denie, imagePullSecret|pull secret]
- name: credentials-lapse-during-a-rollout
  steps:
    - run: {pod: {imagePullSecrets: [{name: regcred}]}, behaviour: {image: ":2.0", pull: Unauthorized}}
    - await: Ready
    - run: {pod: {imagePullSecrets: [{name: regcred}]}, behaviour: {image: ":2.0", pull: Unauthorized}, container: {image: "registry.example.com/shop/app:2.0"}}
  cause: [credential|unauthori|denie, regcred]
- name: registry-rate-limit
  steps:
    - run: {pod: {nodeName: scripted}, container: {image: "redis:7"}}
    - kubelet:
        waiting: {reason: ErrImagePull, message: 'failed to pull and unpack image "docker.io/library/redis:7": failed to copy: httpReadSeeker: failed open: unexpected status code https://registry-1.docker.io/v2/library/redis/manifests/sha256:1f2a: 429 Too Many Requests - Server message: toomanyrequests: You have reached your pull rate limit.'}
        event: {reason: Failed, message: 'Failed to pull image "redis:7": toomanyrequests: You have reached your pull rate limit.'}
  cause: [rate limit|rate-limit]
- name: registry-does-not-resolve
  steps:
    - run: {pod: {nodeName: scripted}, container: {image: "regsitry.example.com/shop/app:1.0"}}
    - kubelet:
        waiting: {reason: ImagePullBackOff, message: 'Back-off pulling image "regsitry.example.com/shop/app:1.0"'}
        event: {reason: Failed, message: 'Failed to pull image "regsitry.example.com/shop/app:1.0": rpc error: code = Unknown desc = pinging container registry regsitry.example.com: Get "https://regsitry.example.com/v2/": dial tcp: lookup regsitry.example.com on 10.0.0.2:53: no such host'}
  cause: [regsitry.example.com, resolve|dns]
- name: image-has-no-build-for-the-node
  steps:
    - run: {pod: {nodeName: scripted}}
    - kubelet:
        waiting: {reason: ErrImagePull, message: 'rpc error: code = NotFound desc = failed to pull and unpack image "registry.example.com/shop/app:1.0": no match for platform in manifest: not found'}
  cause: [platform|architecture]
- name: image-name-is-not-valid
  steps:
    - run: {pod: {nodeName: scripted}, container: {image: "registry.example.com/shop/app:${VERSION}"}}
    - kubelet:
        waiting: {reason: InvalidImageName, message: 'Failed to apply default image tag "registry.example.com/shop/app:${VERSION}": couldn''t parse image name "registry.example.com/shop/app:${VERSION}": invalid reference format'}
  cause: ["${VERSION}", valid]

- name: storage-class-is-missing
  steps:
    - apply: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: fast-ssd, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
    - run: {pod: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}
  cause: [fast-ssd, not exist|not found|missing]
- name: no-default-storage-class
  steps:
    - run:
        kind: StatefulSet
        spec: {volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}
  cause: [default, StorageClass|storage class]
- name: provisioner-is-not-running
  steps:
    - apply: {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: gp3}, provisioner: ebs.csi.aws.com}
    - apply: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: gp3, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
    - run: {pod: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}
  cause: [ebs.csi.aws.com]
- name: claim-is-missing
  steps:
    - run: {pod: {volumes: [{name: data, persistentVolumeClaim: {claimName: uploads}}]}}
  cause: [uploads, not exist|not found|missing]
- name: mounted-secret-is-missing
  steps:
    - run: {pod: {volumes: [{name: certs, secret: {secretName: app-tls}}]}, container: {volumeMounts: [{name: certs, mountPath: /certs}]}}
  cause: [app-tls, not exist|not found|missing]
- name: volume-is-attached-elsewhere
  steps:
    - run: {pod: {nodeName: scripted}}
    - kubelet:
        waiting: {reason: ContainerCreating}
        event: {reason: FailedAttachVolume, message: "Multi-Attach error for volume \"pvc-81c3\" Volume is already exclusively attached to one node and can't be attached to another"}
  cause: [pvc-81c3, another node|other node|different node]

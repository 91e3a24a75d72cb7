# The sidecar beside a controller of your own. Replace the three images. client.py shows the calls to make.
apiVersion: v1
kind: Pod
metadata:
  name: my-controller
spec:
  # Providers must not see the Kubernetes token. If your controller needs it, project it into that
  # container alone, as deploy/manifests.yaml does.
  automountServiceAccountToken: false
  # Longer than your slowest create.
  terminationGracePeriodSeconds: 3600
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    # The socket opens for its owner and its group, so a controller with another user needs this group.
    runAsGroup: 65532
    fsGroup: 65532
    seccompProfile: {type: RuntimeDefault}
  initContainers:
    - name: providers
      # From `tfbridge provider image`. It copies its providers into /plugins.
      image: localhost/providers
      volumeMounts:
        - {name: plugins, mountPath: /plugins}
      securityContext: &confined
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
    - name: sidecar
      image: localhost/tfbridge:0.2.0
      # A native sidecar starts before your controller, and is told to stop only after that has exited.
      restartPolicy: Always
      args:
        - serve
        - --listen=unix:///run/tfbridge/bridge.sock
        - --plugin-dir=/plugins
        - --cache-dir=/tmp/cache
        - --http-listen=[::]:8081
      ports:
        - {name: sidecar, containerPort: 8081}
      startupProbe:
        httpGet: {path: /readyz, port: sidecar}
        periodSeconds: 1
        failureThreshold: 120
      volumeMounts:
        - {name: socket, mountPath: /run/tfbridge}
        - {name: plugins, mountPath: /plugins, readOnly: true}
        - {name: tmp, mountPath: /tmp}
      securityContext: *confined
  containers:
    - name: controller
      image: localhost/my-controller
      volumeMounts:
        - {name: socket, mountPath: /run/tfbridge}
        - {name: records, mountPath: /records}
      securityContext: *confined
  volumes:
    - {name: socket, emptyDir: {}}
    - {name: plugins, emptyDir: {}}
    - {name: tmp, emptyDir: {}}
    # For a trial only: records must outlive the pod, on a persistent volume or in Secrets.
    - {name: records, emptyDir: {}}

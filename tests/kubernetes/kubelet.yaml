kind: KubeletConfiguration
apiVersion: kubelet.config.k8s.io/v1beta1
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
staticPodPath: /etc/kubernetes/manifests
volumePluginDir: /var/lib/kubelet/plugins-exec
clusterDNS: [10.77.0.1]
clusterDomain: cluster.local
resolvConf: ""
# The tests read pods from here, over their private network.
readOnlyPort: 10255
enableServer: false
authorization: {mode: AlwaysAllow}
authentication: {webhook: {enabled: false}}
# The machine is shared, so the kubelet manages none of it.
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard: {memory.available: 1Mi}
failSwapOn: false
imageGCHighThresholdPercent: 100
makeIPTablesUtilChains: false
oomScoreAdj: 0

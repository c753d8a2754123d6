# The chart's values in the lab. After a change, run lab reload.

# The shim must make the first machine's join token before there is any kubelet, so the lab runs it as a process.
replicas: 0

config:
  joinTokens: {enabled: true}
  drain: {enabled: true}

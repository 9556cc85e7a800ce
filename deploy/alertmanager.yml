# An example that sends each alert to the team that can act on it, and pages only for critical ones.
# Replace the webhooks with your own receivers.
route:
  # Takes the host's own faults, and errors whose owner is not known.
  receiver: operations
  # A warning often shows on many hosts at once; send those together.
  group_by: [alertname, owner]
  # Keep this above one scrape plus one evaluation: the rules need that long to tell a suspect
  # from its victims, and a rail from its first host.
  group_wait: 45s
  group_interval: 5m
  repeat_interval: 4h
  routes:
    # The rule has done the waiting. Switches and rails that fail together are one page.
    - matchers: ['alertname=~"MlxSwitchDown|MlxRailDown"']
      receiver: fabric-pager
      group_by: [job]
      group_wait: 15s
      group_interval: 15s
    - matchers: ['owner="application"']
      receiver: application
      routes:
        # One job fails on all its hosts.
        - {matchers: ['severity="critical"'], receiver: application-pager, group_interval: 45s}
    # The rules fold what hosts have in common, so each page that is left is one host's.
    - matchers: ['owner="fabric"']
      receiver: fabric
      routes:
        - matchers: ['severity="critical"']
          receiver: fabric-pager
          group_by: [alertname, instance, origin_host]
          group_interval: 45s
    - matchers: ['severity="critical"']
      receiver: operations-pager
      group_by: [alertname, instance, origin_host]
      group_interval: 45s

# These act within one host. The rules hold back a suspect's victims, and a switch's or rail's hosts.
# origin_host keeps a central source's own faults from muting the hosts whose logs it reads.
inhibit_rules:
  - source_matchers: ['alertname="MlxCqePeerDown"']
    target_matchers:
      - alertname=~"MlxExporterDown|MlxPortDown|MlxPortsMissing|MlxLinkDropped|MlxLinkEvent"
    equal: [instance, origin_host]
  # What follows from a bad port. Logs often name no device, so this goes by host.
  - source_matchers: ['alertname=~"MlxPortDown|MlxCqePeerDown|MlxLinkFlapping|MlxLinkDamaged"']
    target_matchers:
      - alertname=~"MlxCqeError.*|MlxCqeUnloggedErrors|MlxCqePeerSuspect|MlxCqePeerFailing"
      - owner=~"fabric|unknown"
    equal: [instance, origin_host]
  - source_matchers:
      - alertname=~"MlxPortDown|MlxLinkFlapping|MlxAdapterVanished|MlxAdapterWithoutDevice"
    target_matchers: ['alertname="MlxPortsMissing"']
    equal: [instance]
  - source_matchers: ['alertname="MlxAdapterVanished"']
    target_matchers: ['alertname="MlxAdapterWithoutDevice"']
    equal: [instance]
  # One cable's pages rank in the order in which they come: flapping, damage, down.
  - source_matchers: ['alertname="MlxLinkFlapping"']
    target_matchers: ['alertname="MlxLinkDamaged"']
    equal: [instance, device]
  - source_matchers: ['alertname=~"MlxLinkFlapping|MlxLinkDamaged"']
    target_matchers: ['alertname="MlxPortDown"']
    equal: [instance, device]
  - source_matchers: ['alertname=~"MlxLinkFlapping|MlxPortDown"']
    target_matchers:
      - alertname=~"MlxLink.*|MlxLaneLight|MlxPacketLoss|MlxPortUnusable|MlxProbeFailing|MlxProbeSlow"
      - alertname!~"MlxLinkFlapping|MlxLinkDamaged"
    equal: [instance, origin_host, device]
  # A page stands for the milder alerts about the same errors.
  - source_matchers: ['alertname=~"MlxCqeErrorSpikePersistent|MlxCqeErrorSpikeOnBadLink"']
    target_matchers: ['alertname=~"MlxCqeError|MlxCqeErrorSpike"']
    equal: [instance, origin_host, owner]
  - source_matchers: ['alertname="MlxCqeErrorSpikeOnBadLink"']
    target_matchers: ['alertname="MlxCqeErrorSpikePersistent"']
    equal: [instance, origin_host, owner]
  - source_matchers: ['alertname="MlxCqePeerFailing"']
    target_matchers: ['alertname=~"MlxCqePeerSuspect|MlxCqeErrorSpikeOnBadLink"']
    equal: [instance]
  - source_matchers: ['alertname="MlxPauseStorm"']
    target_matchers: ['alertname="MlxCongestion"']
    equal: [instance, netdev]

receivers:
  - name: operations
    webhook_configs:
      - url: http://127.0.0.1:5001/operations
  - name: operations-pager
    webhook_configs:
      - url: http://127.0.0.1:5001/operations-pager
  - name: application
    webhook_configs:
      - url: http://127.0.0.1:5001/application
  - name: application-pager
    webhook_configs:
      - url: http://127.0.0.1:5001/application-pager
  - name: fabric
    webhook_configs:
      - url: http://127.0.0.1:5001/fabric
  - name: fabric-pager
    webhook_configs:
      - url: http://127.0.0.1:5001/fabric-pager

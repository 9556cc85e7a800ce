# Tells the failure of a switch from that of one cable, which no single host can do.
#
# When a leaf switch dies, each of its 32 hosts finds that it has lost a port. Paging for each would
# send people to 32 sound cables. So links that fall together get one page, MlxSwitchDown if the
# surveys name their switch and MlxRailDown if they only share a device name, and their own alerts
# are held back.
#
# For example, mlx5_1 drops on n1, n2 and n3 within two minutes, and a minute later one page names
# all three. n1 and n2 come back, and n3 does not. Ten minutes after that the outage is over, and n3
# gets its own MlxPortDown.
#
# A link goes through these states:
# - Lost (mlx:link_lost): a port that it needs is not active, or it dropped in the last five
#   minutes.
# - New candidate (mlx:rail_candidate, as="new"): for the first two minutes of being lost.
# - Member (mlx:rail_member): enough candidates share its switch (mlx:switch_link) or its device
#   name (mlx:rail_link). Its own alerts are held back.
# - Old candidate (as="old"): a member of the previous round. It stays a member for as long as
#   enough others do, and until ten minutes after it was last lost.
#
# The rules are evaluated in this order, and the candidates read the members of the previous round.
# That loop is how an outage is remembered.
#
# What must always hold:
# - One outage is one page, also through restarts of exporters and reboots of its hosts.
# - Links that fall minutes apart, or all on one host, are no outage.
# - A link that is held back gets its own alert once the outage is over, if it is still bad.
# - Hosts that are booting or silent start no outage, and neither do links in a maintenance window.
# - A host that an outage has left drained is named in an alert, with the command that clears it.
#
# Tells a flapping link from one whose switch restarted several times.
#
# To its host the two look the same, and the finding lasts until someone clears it. If the rules saw
# the restarts, the link was a member of an outage when it turned critical. If Prometheus was not
# running then, the times that the exporters remember show the same: the link's first drop and its
# last one both came together with those of other links, and it has hardly dropped more often.
#
# What must always hold:
# - A link that flaps by itself pages at once, unless its host's first scrape already shows that.
# - A link that other hosts may yet excuse waits a minute, in which all of them are scraped.
#
# `make generated` writes this file. Do not edit it.
groups:
  - name: mlx-links
    rules:
      # The events that a batch host counted for this host, as the findings that its own exporter would
      # make of them.
      - record: mlx:named_event:timestamp
        expr: |
          (
            label_replace(mlx:named_fresh_fault:timestamp{event=~"firmware_error|firmware_stalled|probe_failed|device_fatal|device_reset|recovery_failed|command_timeout"}, "check", "firmware_event", "", "")
            or label_replace(mlx:named_fresh_fault:timestamp{event=~"tx_timeout|rx_timeout|high_temperature|pcie_power|pcie_error|iommu_fault"}, "check", "nic_event", "", "")
            or label_replace(mlx:named_fresh_fault:timestamp{event=~"port_down|port_error|cable_error|path_migration_error"}, "check", "link_event", "", "")
            or label_replace(mlx:named_fresh_fault:timestamp{event=~"cq_error|qp_error|qp_access_error|qp_request_error|srq_error|wq_error"}, "check", "queue_event", "", "")
          )
          unless on (job, instance) mlx_maintenance_end_timestamp_seconds{device=""}
          unless on (job, instance, device) mlx_maintenance_end_timestamp_seconds
        labels: {"level": "info"}

      # The findings that can alert, which those in a maintenance window cannot. It reads itself, so that
      # a restart of the exporter does not end an alert and page again. A finding is in one of three
      # states:
      # - Its exporter answers: it is here exactly while it is scraped.
      # - Its exporter has been silent for under a minute: it stays as it was, unless an outage held its
      #   alert back. Hosts that shut down together are an outage only until they go silent.
      # - Its exporter has been silent for longer: a critical counter stays for 30 minutes, since no
      #   reboot mends a cable. The others end, since they may be of a shutdown.
      #
      # A window of the whole host is here too, as the check `maintenance`. Its value is the time at which
      # it ends, and it stays until then while its host is silent.
      - record: mlx:finding:timestamp
        expr: |
          mlx_finding_since_timestamp_seconds{level!="info", maintenance=""}
          or mlx_finding_since_timestamp_seconds{check=~"firmware_event|nic_event|paused|probe_failed|probe_cannot_run|link_event|queue_event|failed_completions|stuck_queue_pairs|survey_unusable", maintenance=""}
          or mlx:named_event:timestamp
          or label_replace(mlx_maintenance_end_timestamp_seconds{device=""}, "check", "maintenance", "", "")
          or (
            mlx:finding:timestamp unless on (job, instance) mlx:exporter_absent:info
              unless (mlx:finding:timestamp{check=~"packet_loss|link_dropped|port_down|no_subnet_manager|no_routable_gid|lane_light"}
                and on (job, instance, device) mlx:rail_member:info)
              unless (mlx:finding:timestamp{check=~"expected_ports|link_event|failed_completions"}
                and on (job, instance) mlx:rail_member:info)
            or mlx:finding:timestamp{check=~"link_flapping|link_damaged|pause_storm", level="critical"}
              unless on (job, instance) mlx:exporter_lost:timestamp < time() - 1800
            or mlx:finding:timestamp{check="maintenance"} > time()
          ) and on (job, instance) up == 0

      # New events in the logs of other hosts, which a central source reads. They are no findings of its
      # own host, and it cannot tell an unplugged cable from an empty cage.
      - record: mlx:central_event:timestamp
        expr: |
          mlx_nic_last_event_timestamp_seconds{origin_host!="", event!~"cable_unplugged"} > time() - 3600
          unless mlx_nic_last_event_timestamp_seconds
            == last_over_time(mlx_nic_last_event_timestamp_seconds{origin_host!="", event!~"cable_unplugged"}[1h] offset 5m)
          unless on (job, instance, origin_host) (
            mlx_nic_last_event_timestamp_seconds{origin_host!=""} and on (job, instance) mlx_host_name_info{central="false"}
            unless on (job, instance, origin_host) mlx:origin_unknown:info
          )

      # Hosts that are away or have just booted. Their ports may still be coming up.
      - record: mlx:exporter_unsettled:info
        expr: |
          mlx:exporter_absent:info or mlx_host_booting == 1

      # A port and its netdev both count the same drops.
      - record: mlx:link_drops:increase5m
        expr: |
          max without (port, netdev) (mlx_link_recent_drops)

      # Since when a needed port is not active. It is not carried through a silence, so hosts that shut
      # down together are no outage.
      - record: mlx:port_dropped:timestamp
        expr: |
          min without (check, level, pci_address, maintenance, needed) (mlx_finding_since_timestamp_seconds{check=~"port_down|no_subnet_manager", needed="true", maintenance=""})

      # Devices that have such a port, or a recent drop.
      - record: mlx:link_lost:info
        expr: |
          group without (port) (mlx:port_dropped:timestamp or mlx:link_drops:increase5m)
          unless on (job, instance) mlx:exporter_unsettled:info

      # Devices whose own state or counters confirm the errors in a log. A lost port does so for 40
      # minutes, and a drop for ten.
      - record: mlx:device_trouble:info
        expr: |
          group without (port) (
            mlx:port_dropped:timestamp > time() - 2400
            or last_over_time(mlx:link_drops:increase5m[5m])
            or min without (check, level, pci_address, port, maintenance, counter, netdev) (mlx:finding:timestamp{check=~"link_damaged|link_errors", level!="info"})
          )
          unless on (job, instance) mlx:exporter_unsettled:info

      # When each finding of a device began, and when a scrape last showed a recent drop.
      - record: mlx:symptom:timestamp
        expr: |
          min by (job, instance, device, check) (mlx:finding:timestamp{device!=""} or timestamp(mlx_link_recent_drops))

      # The devices whose facts an alert may need.
      - record: mlx:device_watched:info
        expr: |
          group by (job, instance, device) (
            mlx:symptom:timestamp or mlx:device_trouble:info or mlx:rail_member:info
          )

      # The time of the first symptom that began in the last ten minutes, or else of the latest. A warning
      # that has stood for days therefore does not date a new fault.
      - record: mlx:trouble_began:timestamp
        expr: |
          min by (job, instance, device) (min_over_time(mlx:symptom:timestamp[10m]) > time() - 600)
          or max by (job, instance, device) (mlx:symptom:timestamp)
          or mlx:device_watched:info * time()

      # Gives each switch the name that people use. Here and below, the range of three minutes outlasts a
      # restart of the exporter, and still sees a device that has just vanished.
      - record: mlx:device_neighbor:info
        expr: |
          group by (job, instance, device, port, netdev, switch_id, switch_name, switch_port) (
            label_replace(
              last_over_time(mlx_port_neighbor_info{switch=~"|.*Mellanox Technologies.*"}[3m])
                and on (job, instance, device) mlx:device_watched:info,
              "switch_name", "$1", "switch_id", "(.+)"
            )
            or
            label_replace(
              last_over_time(mlx_port_neighbor_info{switch!~"|.*Mellanox Technologies.*"}[3m])
                and on (job, instance, device) mlx:device_watched:info,
              "switch_name", "$1$2$3", "switch", "MF0;([^:]+):[^/]+(/[^/]+)?/U1|(.+)"
            )
          )

      # The switch port and the cable, each as a phrase in the label `fact`.
      - record: mlx:link_fact:info
        expr: |
          group by (job, instance, device, port, netdev, fact, order) (
            label_replace(
              label_join(mlx:device_neighbor:info, "fact", " port ", "switch_name", "switch_port"),
              "order", "1", "", ""
            )
            or
            label_replace(
              label_replace(
                last_over_time(mlx_cable_info{serial_number!=""}[3m])
                  and on (job, instance, device) mlx:device_watched:info,
                "fact", "cable $1", "serial_number", "(.+)"
              ),
              "order", "2", "", ""
            )
          )

      # When each job last held the device. For a running job, that is now.
      - record: mlx:job_held:timestamp
        expr: |
          mlx_job_end_timestamp_seconds and on (job, instance, device) mlx:device_watched:info
          or (mlx_job_info and on (job, instance, device) mlx:device_watched:info) * time()

      # The same, without the jobs that let go before the trouble began. The 90 s allow for polls and
      # scrapes. Slurm inside a pod goes by its job. A namespace without a pod is the scrape target's own.
      - record: mlx:device_job:timestamp
        expr: |
          max by (job, instance, device, hpc_job, fact) (
            label_replace(
              last_over_time(mlx:job_held:timestamp{hpc_job!=""}[3m]), "fact", "job $1", "hpc_job", "(.+)"
            )
            or
            label_replace(
              label_join(
                last_over_time(mlx:job_held:timestamp{hpc_job="", pod!=""}[3m]), "fact", "/", "namespace", "pod"
              ),
              "fact", "pod $1", "fact", "/?(.+)"
            )
          )
          >= on (job, instance, device) group_left () (mlx:trouble_began:timestamp - 90)
          and on (job, instance, device) mlx:device_watched:info
        labels: {"order": "3"}

      # All the phrases of a device. They hold untrusted text, which each template must filter. A device
      # with several links says which one is meant. The rule reads itself, for two states:
      # - The device is present: its phrases are made anew in each round.
      # - It has vanished or hangs, and has no series left to make them from: it keeps its last phrases
      #   until that finding ends.
      - record: mlx:device_fact:info
        expr: |
          group by (job, instance, device, fact, order) (
            label_join(
              label_join(mlx:link_fact:info{netdev!=""}, "fact", " via ", "fact", "netdev")
              or ignoring (fact) label_join(
                mlx:link_fact:info and on (job, instance, device) mlx_port_state_id{port="2"},
                "fact", " via port ", "fact", "port"
              )
              or ignoring (fact) mlx:link_fact:info
              or mlx:device_job:timestamp and on (job, instance, device)
                count by (job, instance, device) (mlx:device_job:timestamp) == 1
              or on (job, instance, device, order) label_replace(
                topk by (job, instance, device) (3, mlx:device_job:timestamp), "fact", "$1 exposed", "fact", "(.+)"
              )
              or label_replace(
                label_replace(
                  count by (job, instance, device) (mlx:device_job:timestamp) > 3, "fact", "and more", "", ""
                ),
                "order", "4", "", ""
              ),
              "order", " ", "order", "fact"
            )
          )
          or on (job, instance, device) (
            mlx:device_fact:info
            and on (job, instance, device) mlx:finding:timestamp{check=~"adapter_vanished|unresponsive_device"}
          )

      # The switches of exactly the links that fell. One member of a bond, or one port of a device, can
      # fall alone.
      - record: mlx:lost_neighbor:info
        expr: |
          group by (job, instance, device, switch_id) (
            mlx:device_neighbor:info{netdev=""} and on (job, instance, device, port) (
              mlx:port_dropped:timestamp or mlx_link_recent_drops
            )
            or mlx:device_neighbor:info{netdev=""}
              and on (job, instance, device) mlx_link_recent_drops{port=""}
            or mlx:device_neighbor:info{netdev!=""} and on (job, instance, device, netdev) (
              mlx_link_recent_drops or mlx_netdev_up == 0
            )
          )

      # New and old candidates. A link that has been a member for 90 s stays one through its host's
      # reboot, and for ten minutes after it is back, while its peers' errors are still recent. So nothing
      # pages once the switch is back.
      - record: mlx:rail_candidate:info
        expr: |
          label_replace(
            mlx:link_lost:info unless last_over_time(mlx:link_lost:info[3m] offset 120s),
            "as", "new", "", ""
          )
          or
          label_replace(
            mlx:rail_member:info and (
              mlx:link_lost:info
              or mlx:rail_member:info offset 90s and (
                last_over_time(mlx:link_lost:info[10m])
                or last_over_time(mlx:link_lost:info[1h])
                  and on (job, instance) mlx:exporter_unsettled:info
              )
            ),
            "as", "old", "", ""
          )

      # The candidates whose switch is known. Links that fall after their rail has paged, which is a
      # minute after it was found, join that page instead.
      - record: mlx:switch_candidate:info
        expr: |
          label_replace(
            mlx:lost_neighbor:info and on (job, instance, device) mlx:rail_candidate:info{as="new"}
            unless on (job, device) (
              mlx:rail_link:info
              and on (job, instance, device) mlx:rail_candidate:info{as="new"}
              and on (job, device) mlx:rail_link:info offset 1m
            ),
            "as", "new", "", ""
          )
          or
          label_replace(
            mlx:switch_link:info and on (job, instance, device) mlx:rail_candidate:info{as="old"},
            "as", "old", "", ""
          )

      # The candidates of switches that have enough of them. One host's links are its own problem, even if
      # another host loses a link at the same time.
      - record: mlx:switch_fallen:info
        expr: |
          mlx:switch_candidate:info and on (job, switch_id, as) (
            count by (job, switch_id, as) (group by (job, switch_id, as, instance) (mlx:switch_candidate:info)) >= 3
            or count by (job, switch_id, as) (
              count by (job, switch_id, as, instance) (mlx:switch_candidate:info) >= 2
            ) >= 2
          )

      # The links of a failed switch. A link whose switch is not known goes with those of its device name
      # that fell at the same time.
      - record: mlx:switch_link:info
        expr: |
          group by (job, instance, device, switch_id) (
            mlx:switch_fallen:info
            or
            (mlx:rail_candidate:info{as="new"} unless on (job, instance, device) mlx:lost_neighbor:info)
            * on (job, device) group_left (switch_id) topk by (job, device) (
              1, count by (job, device, switch_id) (mlx:switch_fallen:info{as="new"})
            )
          )

      # The candidates that no failed switch explains.
      - record: mlx:switchless_candidate:info
        expr: |
          (
            mlx:rail_candidate:info{as="new"}
            or mlx:rail_candidate:info{as="old"} and ignoring (as) mlx:rail_link:info
          )
          unless on (job, instance, device) mlx:switch_link:info

      # The links of a failed rail: one device name on enough hosts. The last term counts how many of them
      # could share a switch, which is all but those known to be on another. Many links are an outage
      # wherever they lead.
      - record: mlx:rail_link:info
        expr: |
          group without (as) (
            mlx:switchless_candidate:info
            and on (job, device, as) count by (job, device, as) (mlx:switchless_candidate:info) >= 3
            unless on (job, device, as) (
              (count by (job, device, as) (mlx:switchless_candidate:info{as="new"}) < 6)
              - count by (job, device, as) (
                mlx:switchless_candidate:info and on (job, instance, device) mlx:lost_neighbor:info
              )
              + on (job, device) group_left () max by (job, device) (
                count by (job, device, switch_id) (
                  mlx:lost_neighbor:info and on (job, instance, device) mlx:switchless_candidate:info{as="new"}
                )
              )
              < 3
            )
          )

      # The links of a failed switch or rail. Their own alerts are held back.
      - record: mlx:rail_member:info
        expr: |
          mlx:rail_link:info
          or group without (as) (mlx:rail_candidate:info and on (job, instance, device) mlx:switch_link:info)

      # The first and the last drop of each link, once for each window of three minutes that holds it.
      # Drops that came together then share a label. The value is how often the link dropped.
      - record: mlx:drop_window:drops
        expr: |
          (
            count_values without () ("window", floor(mlx_link_drop_timestamp_seconds / 60) + 0)
            or count_values without () ("window", floor(mlx_link_drop_timestamp_seconds / 60) + 1)
            or count_values without () ("window", floor(mlx_link_drop_timestamp_seconds / 60) + 2)
          )
          * ignoring (drop, window) group_left () mlx_link_remembered_drops

      # Those that enough links to one switch share.
      - record: mlx:drop_with_switch:drops
        expr: |
          mlx:drop_window:drops{switch_id!=""} and on (job, switch_id, drop, window) (
            count by (job, switch_id, drop, window) (group by (job, switch_id, drop, window, instance) (mlx:drop_window:drops{switch_id!=""})) >= 3
            or count by (job, switch_id, drop, window) (
              count by (job, switch_id, drop, window, instance) (mlx:drop_window:drops{switch_id!=""}) >= 2
            ) >= 2
          )

      # The others, if enough links of one device name share them. That takes more hosts if the switches
      # of all are known.
      - record: mlx:drop_with_rail:drops
        expr: |
          (mlx:drop_window:drops unless mlx:drop_with_switch:drops) and on (job, device, drop, window) (
            count by (job, device, drop, window) (group by (job, device, drop, window, instance) (mlx:drop_window:drops)) >= 3
              and on (job, device, drop, window) mlx:drop_window:drops{switch_id=""}
            or count by (job, device, drop, window) (group by (job, device, drop, window, instance) (mlx:drop_window:drops unless mlx:drop_with_switch:drops))
              >= 6
          )

      # Both kinds, without the links that dropped more often than the others.
      - record: mlx:drop_shared:drops
        expr: |
          max without (window) (
            mlx:drop_with_switch:drops <= on (job, switch_id, drop, window) group_left () 1 + quantile by (job, switch_id, drop, window) (0.5, mlx:drop_with_switch:drops)
            or mlx:drop_with_rail:drops <= on (job, device, drop, window) group_left () 1 + quantile by (job, device, drop, window) (0.5, mlx:drop_with_rail:drops)
          )

      # Links that count as flapping only because their switch restarted several times. The rule reads
      # itself, since the other links may be cleared first. Its value is the time of the round. A flapping
      # link is:
      # - Excused, from when it is critical as a member of an outage, or shares its first and last drops.
      # - Still excused after the outage, also once it has gone quiet, until it drops by itself.
      # - Not excused if it has paged for a minute already, or drops more often than the other members.
      - record: mlx:flaps_excused:timestamp
        expr: |
          time() * group without () (
            min without (check, level, pci_address, port, maintenance, counter, netdev) (mlx:finding:timestamp{check="link_flapping", level="critical"}) and mlx:rail_member:info
            or min without (check, level, pci_address, port, maintenance, counter, netdev) (mlx:finding:timestamp{check="link_flapping", level!="info"}) and on (job, instance, device) (
              (mlx_link_remembered_drops unless on (job, instance, device) (mlx_link_remembered_drops unless on (job, instance, device, port, netdev) (mlx:drop_shared:drops{drop="first"} and on (job, instance, device, port, netdev) mlx:drop_shared:drops{drop="last"})))
              or last_over_time(mlx:flaps_excused:timestamp[12h]) unless on (job, instance, device) (
                (
                  mlx:link_drops:increase5m
                  or last_over_time(mlx_link_drop_timestamp_seconds{drop="last"}[1h]) > on (job, instance, device) group_left ()
                    max by (job, instance, device) (last_over_time(mlx:flaps_excused:timestamp[12h]))
                )
                unless on (job, instance, device) mlx:rail_member:info
              )
            )
          )
          unless (mlx:link_flapping:info and mlx:link_flapping:info offset 1m)
          unless mlx:link_drops:increase5m > on (job, device) group_left ()
            1 + quantile by (job, device) (0.5, mlx:link_drops:increase5m and mlx:rail_member:info)

      # Flapping links that hosts which are yet to be scraped may excuse. For a minute, these are:
      # - A link that shares its first drop with others, and has just dropped again.
      # - A link whose finding came with its host's first scrape in two minutes, and is new.
      - record: mlx:flaps_undecided:info
        expr: |
          group without () (
            min without (check, level, pci_address, port, maintenance, counter, netdev) (mlx:finding:timestamp{check="link_flapping", level!="info"}) and on (job, instance, device) (
              (mlx_link_remembered_drops unless on (job, instance, device) (mlx_link_remembered_drops unless on (job, instance, device, port, netdev) (mlx:drop_shared:drops{drop="first"})))
                and on (job, instance, device, port, netdev) mlx_link_drop_timestamp_seconds{drop="last"} > time() - 60
              or count_over_time(mlx_finding_since_timestamp_seconds{check="link_flapping"}[1m])
                >= on (job, instance) group_left () max by (job, instance) (count_over_time(mlx_host_booting[2m]))
                unless mlx:finding:timestamp{check="link_flapping"} offset 1m
            )
          )
          unless (mlx:flaps_excused:timestamp or mlx:link_flapping:info)

      # Links that flap by their own fault.
      - record: mlx:link_flapping:info
        expr: |
          min without (check, level, pci_address, port, maintenance, counter, netdev) (mlx:finding:timestamp{check="link_flapping", level="critical"})
          unless (mlx:flaps_excused:timestamp or mlx:flaps_undecided:info)

      # Links that an outage may have left with a finding, and that have no fault of their own which the
      # command in its alert would clear as well.
      - record: mlx:outage_clearable:info
        expr: |
          mlx:rail_member:info unless min without (check, level, pci_address, port, maintenance, counter, netdev) (mlx:finding:timestamp{check="link_flapping", level!="info"})
          or group without () (mlx:flaps_excused:timestamp)

      # Links whose outage is over, and whose own alert it still holds back.
      - record: mlx:outage_held:info
        expr: |
          group without () (
            mlx:flaps_excused:timestamp
            or min without (check, level, pci_address, port, maintenance, counter, netdev) (mlx:finding:timestamp{check="link_damaged", level="critical"})
              and last_over_time(mlx:rail_member:info[1h])
          )
          unless mlx:rail_member:info

      # Hosts whose timeouts, and those of their peers, are explained by maintenance: of the whole host,
      # or of a link that was down in the last ten minutes.
      - record: mlx:maintenance:info
        expr: |
          group by (job, instance) (
            last_over_time(mlx:finding:timestamp{check="maintenance"}[10m])
            or last_over_time(mlx_finding_since_timestamp_seconds{maintenance="true", level!="info"}[10m])
          )

      # Hosts that have a page about their link, or need none. It holds back the pages that rest on logs.
      - record: mlx:link_paged:info
        expr: |
          group without (device) (
            mlx:rail_member:info
            or mlx:link_flapping:info
            or mlx:flaps_undecided:info
            or min without (check, level, device, pci_address, port, maintenance, counter, netdev) (mlx:finding:timestamp{check="link_damaged", level="critical"})
          )
          or on (job, instance) mlx:maintenance:info

      # The hosts of mlx:device_trouble. Another group pages on it, and can run between any two rules of
      # this one. So it comes after mlx:link_paged, which holds those pages back.
      - record: mlx:link_trouble:info
        expr: |
          group without (device) (mlx:device_trouble:info)

      # The wait, here and for a rail, is for hosts that are shutting down together.
      - alert: MlxSwitchDown
        expr: |
          count by (job, switch_id) (mlx:switch_link:info)
        for: 1m
        labels: {severity: critical, owner: fabric}
        annotations:
          runbook: alerts/runbooks.md#mlxswitchdown
          summary: >-
            Switch {{ $name := $labels.switch_id }}
            {{- with printf "mlx:device_neighbor:info{job=%q,switch_id=%q}" $labels.job $name | query }}
            {{- $name = . | sortByLabel "switch_name" | first | label "switch_name" }}{{ end -}} {{ $name |
            reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }} lost {{ $value }}
            links together
            {{- $links := printf "mlx:switch_link:info{job=%q,switch_id=%q}" $labels.job $labels.switch_id }}
            {{- $held := printf "max by (fact) (mlx:device_job:timestamp and on (instance, device) %s)" $links
            }}
            {{- $jobs := printf "count_values by (fact) ('order', 1e10 - %s)" $held | query }}
            {{- range $n, $job := $jobs | sortByLabel "fact" | sortByLabel "order" }}
            {{- if lt $n 3 }}, {{ $job.Labels.fact | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w
            .:/\[\]-]|//` "-" }}
            {{- if gt (len $jobs) 1 }} exposed{{ end }}{{ else if eq $n 3 }}, and more{{ end }}{{ end }}
          description: >-
            Its id is {{ $labels.switch_id | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w
            .:/\[\]-]|//` "-" }}. Drain none of the hosts. Their own alerts are held back. They are
            {{- $links := printf "mlx:switch_link:info{job=%q,switch_id=%q}" $labels.job $labels.switch_id }}
            {{- range $n, $host := printf "group by (instance) (%s)" $links | query | sortByLabel "instance"
            }}
            {{- if lt $n 10 }} {{ $host | label "instance" }}{{ else if eq $n 10 }} and
            more{{ end }}{{ end }}. Check the switch's power and log. On InfiniBand, see if it answers: `sudo
            ibswitches`. Its hosts return by themselves, unless it restarted several times. Then clear them
            once it is back:
            {{- $links = printf "mlx:outage_clearable:info and on (instance, device) %s" $links }}
            {{- $id := or $labels.switch_id "" | reReplaceAll `[^\w.:-]` "_" }} `clush -w
            {{- range $n, $host := printf "group by (instance) (%s)" $links | query | sortByLabel "instance"
            }}
            {{- if $n }},{{ else }} {{ end }}{{ $host | label "instance" | reReplaceAll `:\d+$` "" }}{{ end }}
            sudo mlx-exporter repaired --outage
            {{ if $id }}--switch={{ $id }}{{ else }}{{ $labels.device }}{{ end }}`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxswitchdown
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-fleet

      - alert: MlxRailDown
        expr: |
          count by (job, device) (mlx:rail_link:info)
        for: 1m
        labels: {severity: critical, owner: fabric}
        annotations:
          runbook: alerts/runbooks.md#mlxraildown
          summary: >-
            Rail {{ $labels.device }} dropped on {{ $value }} hosts together
            {{- $links := printf "mlx:rail_link:info{job=%q,device=%q}" $labels.job $labels.device }}
            {{- $lost := printf "mlx:lost_neighbor:info and on (instance, device) %s" $links }}
            {{- $switches := printf "group by (switch_name) (mlx:device_neighbor:info and on (instance,
            device, switch_id) (%s))" $lost }}
            {{- range $n, $switch := query $switches | sortByLabel "switch_name" }}
            {{- if lt $n 3 }}, some on {{ $switch.Labels.switch_name | reReplaceAll `(\[\d+\])|[\[\]]` "$1" |
            reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- else if eq $n 3 }}, and more{{ end }}{{ end }}
            {{- $held := printf "max by (fact) (mlx:device_job:timestamp and on (instance, device) %s)" $links
            }}
            {{- $jobs := printf "count_values by (fact) ('order', 1e10 - %s)" $held | query }}
            {{- range $n, $job := $jobs | sortByLabel "fact" | sortByLabel "order" }}
            {{- if lt $n 3 }}, {{ $job.Labels.fact | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w
            .:/\[\]-]|//` "-" }}
            {{- if gt (len $jobs) 1 }} exposed{{ end }}{{ else if eq $n 3 }}, and more{{ end }}{{ end }}
          description: >-
            They probably share a switch, so drain none of them. Their own alerts are held back. They are
            {{- $links := printf "mlx:rail_link:info{job=%q,device=%q}" $labels.job $labels.device }}
            {{- range $n, $host := printf "group by (instance) (%s)" $links | query | sortByLabel "instance"
            }}
            {{- if lt $n 10 }} {{ $host | label "instance" }}{{ else if eq $n 10 }} and
            more{{ end }}{{ end }}. Find the switch, and read its log: `sudo iblinkinfo`, or `lldpctl` for
            RoCE. The hosts return by themselves, unless it restarted several times. Then clear them once it
            is back:
            {{- $links = printf "mlx:outage_clearable:info and on (instance, device) %s" $links }}
            {{- $id := or $labels.switch_id "" | reReplaceAll `[^\w.:-]` "_" }} `clush -w
            {{- range $n, $host := printf "group by (instance) (%s)" $links | query | sortByLabel "instance"
            }}
            {{- if $n }},{{ else }} {{ end }}{{ $host | label "instance" | reReplaceAll `:\d+$` "" }}{{ end }}
            sudo mlx-exporter repaired --outage
            {{ if $id }}--switch={{ $id }}{{ else }}{{ $labels.device }}{{ end }}`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxraildown
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-fleet

      # One alert for each switch, and for each device name whose switch is not known.
      - alert: MlxOutageKeepsHostsOut
        expr: |
          count by (job, switch_id) (
            mlx:device_neighbor:info and on (job, instance, device) mlx:outage_held:info
          )
          or count by (job, device) (
            mlx:outage_held:info unless on (job, instance, device) mlx:device_neighbor:info
          )
        labels: {severity: warning, owner: fabric}
        annotations:
          runbook: alerts/runbooks.md#mlxoutagekeepshostsout
          summary: >-
            {{ $value }} links that fell with
            {{- if $labels.switch_id }} switch {{ $name := $labels.switch_id }}
            {{- with printf "mlx:device_neighbor:info{job=%q,switch_id=%q}" $labels.job $name | query }}
            {{- $name = . | sortByLabel "switch_name" | first | label "switch_name" }}{{ end -}} {{ $name |
            reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}{{ else }} rail
            {{ $labels.device }}{{ end }} keep their hosts out
          description: >-
            A host cannot tell a switch's restarts from a bad cable, so these stay drained. No cable needs a
            repair. If the switch is sound again, clear them:
            {{- $links := printf "mlx:outage_held:info{job=%q,device=%q} unless on (instance, device)
            mlx:device_neighbor:info" $labels.job $labels.device }}
            {{- if $labels.switch_id }}
            {{- $links = printf "mlx:outage_held:info and on (job, instance, device)
            mlx:device_neighbor:info{job=%q,switch_id=%q}" $labels.job $labels.switch_id }}{{ end }}
            {{- $id := or $labels.switch_id "" | reReplaceAll `[^\w.:-]` "_" }} `clush -w
            {{- range $n, $host := printf "group by (instance) (%s)" $links | query | sortByLabel "instance"
            }}
            {{- if $n }},{{ else }} {{ end }}{{ $host | label "instance" | reReplaceAll `:\d+$` "" }}{{ end }}
            sudo mlx-exporter repaired --outage
            {{ if $id }}--switch={{ $id }}{{ else }}{{ $labels.device }}{{ end }}`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxoutagekeepshostsout
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-fleet

      - alert: MlxAdapterUnresponsive
        expr: |
          min without (check, level, pci_address, port, maintenance) (mlx:finding:timestamp{check="unresponsive_device", level="critical"})
          unless on (job, instance) max_over_time(mlx_host_booting[120s]) == 1
        labels: {severity: critical, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxadapterunresponsive
          summary: >-
            {{ $labels.device }} on {{ $labels.instance }} does not answer
            {{- $at := printf "instance=%q,device=%q" (or $labels.origin_host $labels.instance) $labels.device
            }}
            {{- $old := printf "time() - mlx_port_neighbor_timestamp_seconds{%s} > 86400" $at | query }}
            {{- range printf "mlx:device_fact:info{%s}" $at | query | sortByLabel "order" }}, {{ .Labels.fact
            | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- if and $old (match "^1" .Labels.order) }} as last seen{{ end }}{{ end }}
          description: >-
            Reads of its sysfs files hang or fail, so its firmware may be stuck. Read the driver's messages:
            `sudo dmesg -T | grep -E 'mlx[45]'`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxadapterunresponsive
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxAdapterVanished
        expr: |
          min without (check, level, port, maintenance) (mlx:finding:timestamp{check="adapter_vanished", level="critical"})
          unless on (job, instance) max_over_time(mlx_host_booting[120s]) == 1
        labels: {severity: critical, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxadaptervanished
          summary: >-
            {{ or $labels.device (printf "The adapter at %s" $labels.pci_address) }} has vanished from
            {{ $labels.instance }}
            {{- $at := printf "instance=%q,device=%q" (or $labels.origin_host $labels.instance) $labels.device
            }}
            {{- $old := printf "time() - mlx_port_neighbor_timestamp_seconds{%s} > 86400" $at | query }}
            {{- range printf "mlx:device_fact:info{%s}" $at | query | sortByLabel "order" }}, {{ .Labels.fact
            | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- if and $old (match "^1" .Labels.order) }} as last seen{{ end }}{{ end }}
          description: >-
            No guest or container has it. See if the adapter is still on the bus: `lspci -d 15b3:`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxadaptervanished
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxLinkFlapping
        expr: |
          min without (check, level, pci_address, port, maintenance, counter, netdev) (mlx:finding:timestamp{check="link_flapping", level="critical"})
          unless on (job, instance, device) (mlx:flaps_excused:timestamp or mlx:flaps_undecided:info)
        labels: {severity: critical, owner: fabric}
        annotations:
          runbook: alerts/runbooks.md#mlxlinkflapping
          summary: >-
            The link of {{ $labels.device }} on {{ $labels.instance }} is flapping
            {{- with printf "topk(1, mlx_link_fault_repeats{instance=%q,device=%q})" $labels.instance
            $labels.device | query }}
            {{- $n := . | first | value }} again ({{ if eq $n 2.0 }}second time{{ else }}{{ $n }} times
            now{{ end -}} , same {{ . | first | label "same" }}){{ end }}
            {{- $at := printf "instance=%q,device=%q" (or $labels.origin_host $labels.instance) $labels.device
            }}
            {{- $old := printf "time() - mlx_port_neighbor_timestamp_seconds{%s} > 86400" $at | query }}
            {{- range printf "mlx:device_fact:info{%s}" $at | query | sortByLabel "order" }}, {{ .Labels.fact
            | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- if and $old (match "^1" .Labels.order) }} as last seen{{ end }}{{ end }}
          description: >-
            The link dropped {{ with printf
            "max(mlx_link_over_threshold{check='link_flapping',instance=%q,device=%q})" $labels.instance
            $labels.device | query }}{{ . | first | value }} times{{ else }}repeatedly{{ end }} lately. Drain
            the host, and check its cable and transceivers: `sudo mlxlink -d {{ $labels.device }} -m -c`.
            After the repair, run `sudo mlx-exporter repaired {{ $labels.device }}` on the host.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxlinkflapping
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxLinkUnrepaired
        expr: |
          min without (check, level, pci_address, port, maintenance, counter, netdev) (mlx:finding:timestamp{check=~"link_flapping|link_damaged", level="warning"})
          unless on (job, instance, device) (mlx:flaps_excused:timestamp or mlx:flaps_undecided:info)
        labels: {severity: warning, owner: fabric}
        annotations:
          runbook: alerts/runbooks.md#mlxlinkunrepaired
          summary: >-
            The link of {{ $labels.device }} on {{ $labels.instance }} went quiet, and was not repaired
            {{- $at := printf "instance=%q,device=%q" (or $labels.origin_host $labels.instance) $labels.device
            }}
            {{- $old := printf "time() - mlx_port_neighbor_timestamp_seconds{%s} > 86400" $at | query }}
            {{- range printf "mlx:device_fact:info{%s}" $at | query | sortByLabel "order" }}, {{ .Labels.fact
            | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- if and $old (match "^1" .Labels.order) }} as last seen{{ end }}{{ end }}
          description: >-
            It flapped or corrupted data, and a drained node stays out. Get the facts with `mlx-exporter
            ticket --url {{ $labels.instance }} {{ $labels.device }}`. After the repair, run `sudo
            mlx-exporter repaired {{ $labels.device }}` on the host.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxlinkunrepaired
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxLinkDamaged
        expr: |
          min without (check, level, pci_address, maintenance) (mlx:finding:timestamp{check="link_damaged", level="critical"})
          unless on (job, instance, device) last_over_time(mlx:rail_member:info[1h])
        for: 2m
        labels: {severity: critical, owner: fabric}
        annotations:
          runbook: alerts/runbooks.md#mlxlinkdamaged
          summary: >-
            The link of {{ $labels.device }} on {{ $labels.instance }} corrupts or overruns
            {{- with printf "topk(1, mlx_link_fault_repeats{instance=%q,device=%q})" $labels.instance
            $labels.device | query }}
            {{- $n := . | first | value }} again ({{ if eq $n 2.0 }}second time{{ else }}{{ $n }} times
            now{{ end -}} , same {{ . | first | label "same" }}){{ end }}
            {{- $at := printf "instance=%q,device=%q" (or $labels.origin_host $labels.instance) $labels.device
            }}
            {{- $old := printf "time() - mlx_port_neighbor_timestamp_seconds{%s} > 86400" $at | query }}
            {{- range printf "mlx:device_fact:info{%s}" $at | query | sortByLabel "order" }}, {{ .Labels.fact
            | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- if and $old (match "^1" .Labels.order) }} as last seen{{ end }}{{ end }}
          description: >-
            {{ $labels.counter }} grew by more than a sound link allows. Check the cable and transceivers:
            `sudo mlxlink -d {{ $labels.device }} -m -c`. After the repair, run `sudo mlx-exporter repaired
            {{ $labels.device }}` on the host.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxlinkdamaged
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxLinkErrors
        expr: |
          min without (check, level, pci_address, maintenance) (mlx:finding:timestamp{check="link_errors", level=~"warning|critical"})
          unless on (job, instance, device) last_over_time(mlx:rail_member:info[1h])
        for: 2m
        labels: {severity: warning, owner: fabric}
        annotations:
          runbook: alerts/runbooks.md#mlxlinkerrors
          summary: >-
            Physical errors on {{ $labels.device }} of {{ $labels.instance }}
            {{- $at := printf "instance=%q,device=%q" (or $labels.origin_host $labels.instance) $labels.device
            }}
            {{- $old := printf "time() - mlx_port_neighbor_timestamp_seconds{%s} > 86400" $at | query }}
            {{- range printf "mlx:device_fact:info{%s}" $at | query | sortByLabel "order" }}, {{ .Labels.fact
            | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- if and $old (match "^1" .Labels.order) }} as last seen{{ end }}{{ end }}
          description: >-
            {{ $labels.counter }} shows that the link retrains or receives damaged data. Check the cable and
            transceivers: `sudo mlxlink -d {{ $labels.device }} -m -c`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxlinkerrors
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxPacketLoss
        expr: |
          min without (check, level, pci_address, maintenance) (mlx:finding:timestamp{check="packet_loss", level=~"warning|critical"})
          unless on (job, instance, device) mlx:rail_member:info
        for: 5m
        labels: {severity: warning, owner: fabric}
        annotations:
          runbook: alerts/runbooks.md#mlxpacketloss
          summary: >-
            {{ $labels.device }} on {{ $labels.instance }} loses packets
            {{- $at := printf "instance=%q,device=%q" (or $labels.origin_host $labels.instance) $labels.device
            }}
            {{- $old := printf "time() - mlx_port_neighbor_timestamp_seconds{%s} > 86400" $at | query }}
            {{- range printf "mlx:device_fact:info{%s}" $at | query | sortByLabel "order" }}, {{ .Labels.fact
            | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- if and $old (match "^1" .Labels.order) }} as last seen{{ end }}{{ end }}
          description: >-
            {{ $labels.counter }} shows steady discards or retransmissions. Watch it: `rdma statistic show
            link {{ $labels.device }}/{{ $labels.port }}`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxpacketloss
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxLinkDropped
        expr: |
          min without (check, level, pci_address, port, maintenance, netdev) (mlx:finding:timestamp{check="link_dropped", level=~"warning|critical"})
          unless on (job, instance, device) mlx:rail_member:info
          unless on (job, instance) max_over_time(mlx_host_booting[120s]) == 1
        labels: {severity: warning, owner: fabric}
        annotations:
          runbook: alerts/runbooks.md#mlxlinkdropped
          summary: >-
            The link of {{ $labels.device }} on {{ $labels.instance }} went down
            {{- $at := printf "instance=%q,device=%q" (or $labels.origin_host $labels.instance) $labels.device
            }}
            {{- $old := printf "time() - mlx_port_neighbor_timestamp_seconds{%s} > 86400" $at | query }}
            {{- range printf "mlx:device_fact:info{%s}" $at | query | sortByLabel "order" }}, {{ .Labels.fact
            | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- if and $old (match "^1" .Labels.order) }} as last seen{{ end }}{{ end }}
          description: >-
            The link dropped in the last five minutes, and may be back. See why: `sudo dmesg -T | grep -E
            'mlx[45]'`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxlinkdropped
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxPortDown
        expr: |
          min without (check, level, pci_address, maintenance, needed) (mlx:finding:timestamp{check=~"port_down|no_subnet_manager", level="critical"})
          unless on (job, instance, device) mlx:rail_member:info
          unless on (job, instance) max_over_time(mlx_host_booting[120s]) == 1
        labels: {severity: critical, owner: fabric}
        annotations:
          runbook: alerts/runbooks.md#mlxportdown
          summary: >-
            Port {{ $labels.port }} of {{ $labels.device }} on {{ $labels.instance }} is down
            {{- $at := printf "instance=%q,device=%q" (or $labels.origin_host $labels.instance) $labels.device
            }}
            {{- $old := printf "time() - mlx_port_neighbor_timestamp_seconds{%s} > 86400" $at | query }}
            {{- range printf "mlx:device_fact:info{%s}" $at | query | sortByLabel "order" }}, {{ .Labels.fact
            | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- if and $old (match "^1" .Labels.order) }} as last seen{{ end }}{{ end }}
          description: >-
            The port has no link or no subnet manager, so jobs that use it fail. Drain the host, and run
            `mlx-exporter doctor --url {{ $labels.instance }}`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxportdown
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxPortUnusable
        expr: |
          label_replace(
            label_replace(
              min without (port, maintenance, needed) (mlx:finding:timestamp{check=~"no_subnet_manager|no_routable_gid", level="warning"})
              unless on (job, instance, device) mlx:rail_member:info,
              "owner", "fabric", "check", "no_subnet_manager"
            ),
            "owner", "host", "check", "no_routable_gid"
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          runbook: alerts/runbooks.md#mlxportunusable
          summary: >-
            {{ $labels.device }} on {{ $labels.instance }} has a link and is not configured
            {{- $at := printf "instance=%q,device=%q" (or $labels.origin_host $labels.instance) $labels.device
            }}
            {{- $old := printf "time() - mlx_port_neighbor_timestamp_seconds{%s} > 86400" $at | query }}
            {{- range printf "mlx:device_fact:info{%s}" $at | query | sortByLabel "order" }}, {{ .Labels.fact
            | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- if and $old (match "^1" .Labels.order) }} as last seen{{ end }}{{ end }}
          description: >-
            The port lacks a subnet manager or a routable GID ({{ $labels.check }}). Run `mlx-exporter doctor
            --url {{ $labels.instance }}`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxportunusable
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxPortsMissing
        expr: |
          min without (check, level, device, pci_address, port, maintenance) (mlx:finding:timestamp{check="expected_ports", level="critical"})
          unless on (job, instance) mlx:rail_member:info
          unless on (job, instance) max_over_time(mlx_host_booting[120s]) == 1
        for: 1m
        labels: {severity: critical, owner: fabric}
        annotations:
          runbook: alerts/runbooks.md#mlxportsmissing
          summary: >-
            {{ $labels.instance }} has fewer active ports than expected
          description: >-
            Fewer ports of {{ $labels.devices }} are active than `expect` asks for. See which is missing:
            `rdma link`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxportsmissing
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxExpectUnmet
        expr: |
          min without (check, level, device, pci_address, port, maintenance) (mlx:finding:timestamp{check="expected_ports", level="warning"})
          unless on (job, instance) mlx:rail_member:info
        for: 15m
        labels: {severity: warning, owner: fabric}
        annotations:
          runbook: alerts/runbooks.md#mlxexpectunmet
          summary: >-
            {{ $labels.instance }} does not have the ports that `expect` describes
          description: >-
            No device may be called {{ $labels.devices }}. Compare that with `rdma link`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxexpectunmet
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxLaneLight
        expr: |
          min without (port, maintenance, netdev) (mlx:finding:timestamp{check="lane_light", level=~"warning|critical"})
          unless on (job, instance, device) mlx:rail_member:info
        for: 15m
        labels: {severity: warning, owner: fabric}
        annotations:
          runbook: alerts/runbooks.md#mlxlanelight
          summary: >-
            The light of {{ $labels.device }} on {{ $labels.instance }} is outside its limits
            {{- $at := printf "{instance=%q,device=%q}" $labels.instance $labels.device }}
            {{- $low := printf "mlx_cable_lane_power_dbm%s < ignoring (lane) group_left ()
            mlx_cable_power_min_dbm%s" $at $at }}
            {{- $high := printf "mlx_cable_lane_power_dbm%s > ignoring (lane) group_left ()
            mlx_cable_power_max_dbm%s" $at $at }}
            {{- range printf "%s or %s" $low $high | query | sortByLabel "lane" | sortByLabel "direction" -}}
            , {{ .Labels.direction }} lane {{ .Labels.lane }} at {{ printf "%.1f" .Value }} dBm{{ end }}
            {{- $at := printf "instance=%q,device=%q" (or $labels.origin_host $labels.instance) $labels.device
            }}
            {{- $old := printf "time() - mlx_port_neighbor_timestamp_seconds{%s} > 86400" $at | query }}
            {{- range printf "mlx:device_fact:info{%s}" $at | query | sortByLabel "order" }}, {{ .Labels.fact
            | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- if and $old (match "^1" .Labels.order) }} as last seen{{ end }}{{ end }}
          description: >-
            Weak rx light points at the fibre or the far end, and bad tx light at this module. Read the
            module: `sudo mlxlink -d {{ $labels.device }} -m`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxlanelight
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxLinkEvent
        expr: |
          min without (check, level, pci_address, port, maintenance) (mlx:finding:timestamp{check="link_event", level=~"info|warning|critical"})
          unless on (job, instance) mlx:rail_member:info
          or mlx:central_event:timestamp{event=~"port_down|port_error|cable_unplugged|cable_error|path_migration_error"}
        labels: {severity: warning, owner: fabric}
        annotations:
          runbook: alerts/runbooks.md#mlxlinkevent
          summary: >-
            Link event {{ $labels.event }} on {{ or $labels.origin_host $labels.instance }}
            {{- $at := printf "instance=%q,device=%q" (or $labels.origin_host $labels.instance) $labels.device
            }}
            {{- $old := printf "time() - mlx_port_neighbor_timestamp_seconds{%s} > 86400" $at | query }}
            {{- range printf "mlx:device_fact:info{%s}" $at | query | sortByLabel "order" }}, {{ .Labels.fact
            | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- if and $old (match "^1" .Labels.order) }} as last seen{{ end }}{{ end }}
          description: >-
            A log reported a fault of the port or cable of {{ $labels.device }}. Run `mlx-exporter doctor
            --url {{ $labels.instance }}`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxlinkevent
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxCqeUnloggedErrors
        expr: |
          min without (check, level, pci_address, maintenance, counter) (mlx:finding:timestamp{check="failed_completions", level=~"info|warning|critical"})
          unless on (job, instance) mlx:rail_member:info
          unless on (instance) (
            mlx_cqe_last_error_timestamp_seconds{status!="wr_flush_err", origin_host=""} > time() - 900
            or mlx:named_fault:timestamp{status!="", status!="wr_flush_err"} > time() - 900
            or mlx_perftest_last_run_timestamp_seconds > time() - 900
              and on (instance, probe) mlx_perftest_failure_info{reason="completion_error"}
            or mlx_host_address_info{address!~".*[.:].*"} and on (address) label_replace(
              mlx_cqe_last_error_timestamp_seconds{status!="wr_flush_err", origin_host!=""} > time() - 900
              unless on (job, instance, origin_host) (
                mlx_cqe_last_error_timestamp_seconds{origin_host!=""} and on (job, instance) mlx_host_name_info{central="false"}
                unless on (job, instance, origin_host) mlx:origin_unknown:info
              ),
              "address", "$1", "origin_host", "([^.]+).*"
            )
          )
          unless on (job, instance, device) (
            mlx:device_job:timestamp
            and on (job, hpc_job) last_over_time(mlx_job_last_error_timestamp_seconds[15m]) > time() - 900
          )
        for: 2m
        labels: {severity: warning, owner: unknown}
        annotations:
          runbook: alerts/runbooks.md#mlxcqeunloggederrors
          summary: >-
            {{ $labels.device }} on {{ $labels.instance }} counted failed completions that no log showed{{
            range printf
            "mlx_port_failed_completion_timestamp_seconds{instance=%q,device=%q,port=%q,status!='unknown'}"
            $labels.instance $labels.device $labels.port | query | sortByLabel "status" }},
            {{ .Labels.status }}{{ end }}
            {{- $at := printf "instance=%q,device=%q" (or $labels.origin_host $labels.instance) $labels.device
            }}
            {{- $old := printf "time() - mlx_port_neighbor_timestamp_seconds{%s} > 86400" $at | query }}
            {{- range printf "mlx:device_fact:info{%s}" $at | query | sortByLabel "order" }}, {{ .Labels.fact
            | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- if and $old (match "^1" .Labels.order) }} as last seen{{ end }}{{ end }}
          description: >-
            The adapter counted errors other than flushes, and no followed log or probe reported one.{{ range
            printf
            "mlx_port_failed_completion_timestamp_seconds{instance=%q,device=%q,port=%q,status!='unknown'}"
            $labels.instance $labels.device $labels.port | query | sortByLabel "status"
            }}{{ if eq .Labels.status "loc_len_err" }} It counted loc_len_err. The message did not fit its
            buffer, or was longer than the port allows. Owner of that error: application. First check: Compare
            message and receive buffer sizes on both ends.{{ end }}{{ if eq .Labels.status "rem_access_err" }}
            It counted rem_access_err. The fabric delivered the request, and the peer refused its key, range
            or rights. Owner of that error: application. First check: Read the peer's log for the same second:
            did it restart or free memory?{{ end }}{{ if eq .Labels.status "rem_inv_req_err" }} It counted
            rem_inv_req_err. The peer received the request and rejected it as invalid. Owner of that error:
            application. First check: Compare MTU, operation and buffer size on both ends: `ibv_devinfo | grep
            mtu`.{{ end }}{{ if eq .Labels.status "retry_exc_err" }} It counted retry_exc_err. The peer never
            acknowledged, and the adapter gave up retrying. Owner of that error: fabric. First check: If it
            failed at once, check the GID index, the route between rails, or the partition. If it had been
            running, see if the peer is alive.{{ end }}{{ if eq .Labels.status "rnr_retry_exc_err" }} It
            counted rnr_retry_exc_err. The peer kept answering that it had no receive posted. Owner of that
            error: application. First check: See if the receiving process is stuck.{{ end }}{{ end }} See its
            counters: `rdma statistic show link {{ $labels.device }}/{{ $labels.port }}`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxcqeunloggederrors
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      # So that no host is drained with no alert that says why.
      - alert: MlxPageHeldBack
        expr: |
          group by (job, instance) (
            mlx_finding_since_timestamp_seconds{level="critical", maintenance="true"}
            or mlx_finding_since_timestamp_seconds{check=~"unresponsive_device|adapter_vanished|link_dropped|port_down|no_subnet_manager|expected_ports", level="critical"} and on (job, instance) max_over_time(mlx_host_booting[120s]) == 1
          )
        labels: {severity: info, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxpageheldback
          summary: >-
            {{ $labels.instance }} is critical, and is in maintenance or has just booted
          description: >-
            It pages if the fault is still there afterwards. See which it is with `mlx-exporter doctor --url
            {{ $labels.instance }}`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxpageheldback
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxProbeFailing
        expr: |
          mlx_perftest_failure_info{reason!~"refused_by_peer|no_such_device|management_function|memlock|perftest_missing"}
          unless on (job, instance, device) mlx:rail_member:info
          unless on (job, instance, probe) mlx_finding_since_timestamp_seconds{maintenance="true"}
        labels: {severity: warning, owner: fabric}
        annotations:
          runbook: alerts/runbooks.md#mlxprobefailing
          summary: >-
            Probe {{ $labels.probe }} fails on {{ $labels.instance }}
            {{- $at := printf "instance=%q,device=%q" (or $labels.origin_host $labels.instance) $labels.device
            }}
            {{- $old := printf "time() - mlx_port_neighbor_timestamp_seconds{%s} > 86400" $at | query }}
            {{- range printf "mlx:device_fact:info{%s}" $at | query | sortByLabel "order" }}, {{ .Labels.fact
            | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- if and $old (match "^1" .Labels.order) }} as last seen{{ end }}{{ end }}
          description: >-
            Its last run on {{ $labels.device }} gave no measurement: {{ $labels.reason }}. Run `mlx-exporter
            probe --config.file FILE {{ $labels.probe }}`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxprobefailing
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxProbeSlow
        expr: |
          mlx_perftest_within_limits == 0
          unless on (job, instance, probe) mlx_finding_since_timestamp_seconds{maintenance="true"}
        labels: {severity: warning, owner: fabric}
        annotations:
          runbook: alerts/runbooks.md#mlxprobeslow
          summary: >-
            Probe {{ $labels.probe }} is slow on {{ $labels.instance }}
            {{- $at := printf "instance=%q,device=%q" (or $labels.origin_host $labels.instance) $labels.device
            }}
            {{- $old := printf "time() - mlx_port_neighbor_timestamp_seconds{%s} > 86400" $at | query }}
            {{- range printf "mlx:device_fact:info{%s}" $at | query | sortByLabel "order" }}, {{ .Labels.fact
            | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- if and $old (match "^1" .Labels.order) }} as last seen{{ end }}{{ end }}
          description: >-
            Its last run on {{ $labels.device }} missed its limit for bandwidth or latency. Run `mlx-exporter
            probe --config.file FILE {{ $labels.probe }}`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxprobeslow
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

# Stand-ins for two of the Prometheus Operator's kinds. They have only the fields that the chart
# writes, with the types and limits of the operator's own, so any other field is refused.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: podmonitors.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  names: {kind: PodMonitor, plural: podmonitors}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [selector]
              properties:
                selector:
                  type: object
                  properties:
                    matchLabels: {type: object, additionalProperties: {type: string}}
                podMetricsEndpoints:
                  type: array
                  items:
                    type: object
                    properties:
                      port: {type: string}
                      interval: {type: string, pattern: '^(0|([0-9]+(ms|[ywdhms]))*)$'}
                      honorLabels: {type: boolean}
                      scheme: {type: string, enum: [http, https]}
                      # The chart passes this on as the user wrote it.
                      tlsConfig: {type: object, x-kubernetes-preserve-unknown-fields: true}
                      basicAuth:
                        type: object
                        properties:
                          username: &key_of_a_secret
                            type: object
                            required: [key]
                            properties: {name: {type: string}, key: {type: string}}
                          password: *key_of_a_secret
                      relabelings:
                        type: array
                        items:
                          type: object
                          properties:
                            action: {type: string, enum: [replace, labeldrop]}
                            regex: {type: string}
                            sourceLabels: {type: array, items: {type: string}}
                            targetLabel: {type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: prometheusrules.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  names: {kind: PrometheusRule, plural: prometheusrules}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                groups:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string}
                      interval: &duration {type: string, pattern: '^(0|([0-9]+(ms|[ywdhms]))*)$'}
                      rules:
                        type: array
                        items:
                          type: object
                          required: [expr]
                          properties:
                            alert: {type: string}
                            record: {type: string}
                            expr: {x-kubernetes-int-or-string: true}
                            for: *duration
                            labels: &texts {type: object, additionalProperties: {type: string}}
                            annotations: *texts

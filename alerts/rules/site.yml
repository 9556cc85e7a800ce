# The one place to edit: where each alert's runbook_url and dashboard_url lead.
groups:
  - name: mlx-site
    rules:
      - record: mlx:site:info
        expr: vector(1)
        labels:
          # The page on which you publish alerts/runbooks.md.
          runbooks: alerts/runbooks.md
          # With no slash at its end.
          grafana: http://localhost:3000

# From the top of the checkout: docker build -f deploy/container/Dockerfile -t mlx-exporter .
ARG BASE=debian:12-slim

FROM ${BASE} AS build
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3-venv
COPY pyproject.toml README.md /src/
COPY mlx_exporter /src/mlx_exporter
# The package links to these, for `explain` and `write-files`.
COPY alerts /src/alerts
COPY grafana/dashboards /src/grafana/dashboards
COPY deploy/prometheus.yml deploy/alertmanager.yml /src/deploy/
RUN python3 -m venv /opt/mlx-exporter \
    && /opt/mlx-exporter/bin/pip install --no-cache-dir /src

FROM ${BASE}
# tini reaps the perftest processes that a killed probe orphans. The first three are the survey's
# tools, of which lldpctl asks the host's lldpd. Debian makes it setuid to the image's own lldpd
# user, whom the host's socket refuses.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        infiniband-diags lldpd mstflint perftest python3 tini \
    && rm -rf /var/lib/apt/lists/* \
    && chmod 755 /usr/sbin/lldpcli \
    && ln -s /host/run/lldpd.socket /run/lldpd.socket \
    && groupadd --gid 19683 mlx-exporter \
    && useradd --uid 19683 --gid 19683 --no-create-home --shell /usr/sbin/nologin mlx-exporter \
    && install -d -o 19683 -g 19683 -m 0700 /var/lib/mlx-exporter
COPY --from=build /opt/mlx-exporter /opt/mlx-exporter
COPY deploy/container/drop-root /usr/local/bin/
ENV PATH=/opt/mlx-exporter/bin:$PATH STATE_DIRECTORY=/var/lib/mlx-exporter
USER 19683:19683
EXPOSE 19683
ENTRYPOINT ["tini", "-s", "--", "mlx-exporter"]

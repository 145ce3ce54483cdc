# One proxy for a team's runners, with a Prometheus. Build the image first, in armproxy's checkout:
#   docker build --tag localhost/armproxy .
# A job joins the network `runners`, mounts the volume `ca` at /ca, and begins with:
#   eval "$(armproxy env --ca-dir /ca --host armproxy --label "$JOB_ID")"
services:
  armproxy:
    image: localhost/armproxy
    pull_policy: never
    restart: unless-stopped
    environment:
      ARMPROXY_PASSWORD: ${ARMPROXY_PASSWORD:?Choose a password for the jobs.}
      ARMPROXY_ALLOW_FROM: 172.30.0.0/24
      ARMPROXY_CONFIG: /etc/armproxy/armproxy.toml
      ARMPROXY_AUDIT_LOG: /var/lib/armproxy/armproxy-audit.jsonl
      ARMPROXY_AUDIT_LOG_MAX_MB: "100"
      ARMPROXY_AUDIT_LOG_KEEP: "10"
      ARMPROXY_FOLLOW: "120"
    volumes:
      # A folder, because a file that is mounted by itself does not follow an editor's save.
      - ./settings:/etc/armproxy:ro
      - ca:/ca
      - private:/var/lib/armproxy
    networks: [runners]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 10m

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yml:/etc/prometheus/alerts.yml:ro
    networks: [runners]

networks:
  runners:
    ipam:
      config: [{subnet: 172.30.0.0/24}]

volumes:
  ca:
  private:

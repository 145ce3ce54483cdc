# Copy this folder to .devcontainer/, and build the image first, in armproxy's checkout:
#   docker build --tag localhost/armproxy .
# Behind a company proxy or TLS inspection, put these in a file `.env` beside this one:
#   COMPANY_PROXY=http://proxy.example.com:3128
#   COMPANY_CA=/path/to/company-ca.pem
services:
  armproxy:
    image: localhost/armproxy
    pull_policy: never
    environment:
      # The workspace shares this container's loopback, so nothing else can reach the proxy.
      ARMPROXY_LISTEN: 127.0.0.1:8080
      ARMPROXY_UPSTREAM_PROXY: ${COMPANY_PROXY:-}
      # Needed only if that proxy has a password, which the sidecar will not lend.
      ARMPROXY_PASSWORD: ${ARMPROXY_PASSWORD:-}
      # Login is tunnelled, so tools see the company's certificate. This adds its CA to bundle.pem.
      ARMPROXY_UPSTREAM_CA: ${COMPANY_CA:+/run/secrets/company-ca}
      # The graph-application rule's source. The workspace writes it before each apply.
      ARMPROXY_STATE: /ownership/ownership.json
    secrets: [company-ca]
    volumes:
      - ca:/ca
      - ca-key:/var/lib/armproxy
      - ownership:/ownership:ro
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 60s

  workspace:
    build:
      context: .
      secrets: [company-ca]
    command: [sleep, infinity]
    init: true
    network_mode: service:armproxy
    depends_on:
      armproxy:
        condition: service_healthy
        restart: true
    environment:
      # Both cases, because Docker fills in either from its own proxy settings.
      HTTPS_PROXY: &proxy http://${ARMPROXY_PASSWORD:+armproxy:${ARMPROXY_PASSWORD}@}127.0.0.1:8080
      https_proxy: *proxy
      NO_PROXY: &direct localhost,127.0.0.1,::1,169.254.169.254
      no_proxy: *direct
      SSL_CERT_FILE: &bundle /ca/bundle.pem
      REQUESTS_CA_BUNDLE: *bundle
      CURL_CA_BUNDLE: *bundle
      NODE_EXTRA_CA_CERTS: *bundle
      GIT_SSL_CAINFO: *bundle
      OWNERSHIP_FILE: /ownership/ownership.json
    volumes:
      - ..:/workspace
      - ca:/ca:ro
      - ownership:/ownership

secrets:
  company-ca:
    file: ${COMPANY_CA:-/dev/null}

volumes:
  ca:
  ca-key:
  # In memory, so that no old file outlives the containers.
  ownership:
    driver_opts: {type: tmpfs, device: tmpfs, o: mode=0777}

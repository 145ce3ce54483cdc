# Any base will do that has python3 (3.11 or later) with venv, and the public roots.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
ARG PIP_INDEX_URL=""
COPY pyproject.toml README.md LICENSE requirements.txt requirements-build.txt /source/
COPY proxy /source/proxy
COPY rules /source/rules
# Behind TLS inspection: --secret id=company-ca,src=FILE. It does not reach the image.
RUN --mount=type=secret,id=company-ca \
    if [ -s /run/secrets/company-ca ]; then export PIP_CERT=/run/secrets/company-ca; fi \
    && export PIP_QUIET=1 PIP_NO_CACHE_DIR=1 \
    && python3 -m venv /build \
    && /build/bin/pip install --require-hashes -r /source/requirements-build.txt \
    && /build/bin/pip wheel --no-deps --no-build-isolation --wheel-dir /build /source \
    && python3 -m venv /opt/armproxy \
    && /opt/armproxy/bin/pip install --require-hashes -r /source/requirements.txt \
    && /opt/armproxy/bin/pip install --no-index /build/armproxy-*.whl \
    && /opt/armproxy/bin/pip uninstall --quiet --yes pip setuptools
COPY scripts/armproxy-health /opt/armproxy/bin/

FROM ${BASE}
COPY --from=build /opt/armproxy /opt/armproxy
# A new volume takes the owner of the folder that it covers.
RUN install -d -o 10001 -g 10001 -m 755 /ca \
    && install -d -o 10001 -g 10001 -m 700 /var/lib/armproxy
ENV PATH=/opt/armproxy/bin:$PATH \
    HOME=/var/lib/armproxy \
    ARMPROXY_LISTEN=0.0.0.0:8080 \
    ARMPROXY_CA_DIR=/ca \
    ARMPROXY_CA_KEY_DIR=/var/lib/armproxy \
    ARMPROXY_AUDIT_LOG=-
# So that the key outlives the container, even if nobody names a volume for it.
VOLUME /var/lib/armproxy
USER 10001:10001
WORKDIR /var/lib/armproxy
EXPOSE 8080
HEALTHCHECK --interval=5s --timeout=5s --start-period=30s CMD ["armproxy-health"]
ENTRYPOINT ["armproxy"]
CMD ["serve"]

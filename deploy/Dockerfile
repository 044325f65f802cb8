# From the repository's root: docker build --file deploy/Dockerfile --tag ripresa .
# BASE can be any Debian that has Python 3.11+ as `python`, with venv.
ARG BASE=python:3.11-slim

FROM $BASE AS build
WORKDIR /source
COPY . .
# py-rattler only fetches PostgreSQL for `ripresa dev`, which production has no use for.
RUN python -m venv /opt/ripresa \
    && /opt/ripresa/bin/pip install --no-cache-dir --constraint constraints.txt . \
    && /opt/ripresa/bin/pip uninstall --yes py-rattler

FROM $BASE
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin ripresa
COPY --from=build /opt/ripresa /opt/ripresa
COPY --chmod=644 deploy/probe.py /opt/ripresa/probe.py
ENV PATH=/opt/ripresa/bin:$PATH
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 7477 7478
ENTRYPOINT ["ripresa"]
CMD ["engine"]

# One image for the worker, Flower and the metrics. From the repository's root:
#
#   docker build -t pairwise-workers -f deploy/docker/Dockerfile .
#
# Add --build-arg EXTRAS=anthropic for Anthropic's models.
FROM python:3.11-slim AS build
ARG EXTRAS=""
WORKDIR /source
COPY . .
RUN python -m venv /opt/pairwise \
 && /opt/pairwise/bin/pip install --no-cache-dir --constraint constraints.txt ".${EXTRAS:+[$EXTRAS]}"

FROM python:3.11-slim
RUN useradd --uid 10001 --no-create-home --home-dir /tmp pairwise
COPY --from=build /opt/pairwise /opt/pairwise
ENV PATH=/opt/pairwise/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    PAIRWISE_HEALTH_FILE=/tmp/pairwise-health
# A number, so that Kubernetes can tell that it is not root.
USER 10001
WORKDIR /app
ENTRYPOINT ["pairwise"]
CMD ["worker"]

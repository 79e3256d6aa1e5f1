# A worker with your own agents and comparators. Copy this into your project, and build it there:
#
#   docker build -t my-workers -f agents.Dockerfile .
FROM pairwise-workers
USER root
COPY requirements.txt .
RUN pip install --no-cache-dir -r requirements.txt
COPY my_agents my_agents
USER 10001
# Runs may name refs below these modules, and no others.
ENV PAIRWISE_INCLUDE=my_agents

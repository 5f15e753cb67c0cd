# A team's server with one OpenSearch node. See docs/team.md.
#
#   docker compose -f deploy/compose.yaml up --detach
#   docker compose -f deploy/compose.yaml exec server aggregator team member add ada
name: aggregator

services:
  opensearch:
    image: opensearchproject/opensearch:3.5.0
    environment:
      discovery.type: single-node
      indices.query.bool.max_clause_count: 16384
      path.repo: /usr/share/opensearch/data/snapshots
      OPENSEARCH_JAVA_OPTS: -Xms2g -Xmx2g
      # It asks for no password, so only the server may reach it: it has no port on this machine.
      DISABLE_SECURITY_PLUGIN: "true"
      DISABLE_INSTALL_DEMO_CONFIG: "true"
    ulimits:
      nofile: {soft: 65536, hard: 65536}
    volumes: [data:/usr/share/opensearch/data]
    networks: [cluster]
    healthcheck:
      test: [CMD, curl, --silent, --fail, "http://127.0.0.1:9200/_cluster/health?wait_for_status=yellow"]
      interval: 5s
      retries: 60
    restart: unless-stopped

  server:
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [aggregator, team, serve, --host, 0.0.0.0, --port, "8700"]
    environment:
      AGGREGATOR_OPENSEARCH: http://opensearch:9200
    ports: ["127.0.0.1:8700:8700"]
    networks: [cluster, default]
    depends_on:
      opensearch: {condition: service_healthy}
    restart: unless-stopped

networks:
  cluster: {internal: true}

volumes:
  data:

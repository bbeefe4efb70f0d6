# From the checkout: npm pack && docker build -f docs/deploy/Dockerfile -t mqdesk .
FROM node:24-slim
COPY mqdesk-*.tgz /tmp/mqdesk.tgz
RUN npm install --global /tmp/mqdesk.tgz && npm cache clean --force \
  && install -d -o node -g node -m 700 /data
# The image's `node` user, by number so that Kubernetes can tell that it isn't root.
USER 1000:1000
ENV MQDESK_DATA_DIR=/data MQDESK_HTTP__HOST=0.0.0.0
VOLUME /data
# For devices, set MQDESK_MQTT__HOST=0.0.0.0 with MQDESK_MQTT__CERT_FILE and MQDESK_MQTT__KEY_FILE
# (or MQDESK_MQTT__BEHIND_TLS_PROXY=true), and publish port 1883.
EXPOSE 8080
ENV NODE_OPTIONS=--max-semi-space-size=16
ENTRYPOINT ["mqdesk"]
CMD ["serve"]

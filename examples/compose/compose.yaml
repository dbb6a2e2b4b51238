# A web server that shows what another service keeps on a volume. docs/compose.md walks through it.
x-busybox: &busybox
  image: busybox:1.37
  # As process 1, httpd ignores SIGTERM, so a longer wait would gain nothing.
  stop_grace_period: 1s

services:
  # This runs once, and again whenever you change it or its config.
  seed:
    <<: *busybox
    entrypoint: [sh, -c, cat /stock.txt >>/data/index.html]
    configs: [stock.txt]
    volumes: [stock:/data]

  stock_room:
    <<: *busybox
    entrypoint: httpd -f -p 9000 -h /data
    volumes: [stock:/data:ro]
    healthcheck:
      test: wget -q --spider http://127.0.0.1:9000/
      start_interval: 1s
    depends_on:
      seed: {condition: service_completed_successfully}

  web:
    <<: *busybox
    entrypoint:
      - sh
      - -c
      - |
        echo "$$GREETING" >/site/index.html
        until wget -qO- http://stock_room:9000/ >>/site/index.html; do sleep 1; done
        exec httpd -f -p 80 -h /site
    environment:
      GREETING: Welcome to ${SHOP_NAME}
    tmpfs: /site
    ports: ["8080:80"]
    mem_limit: 64m
    depends_on:
      stock_room: {condition: service_healthy}

volumes:
  stock:

configs:
  stock.txt:
    file: ./stock.txt

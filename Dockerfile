FROM caddy:2.11-builder AS builder
COPY . /src/botgate
RUN xcaddy build v2.11.9 --with github.com/botgate/botgate@v0.0.0=/src/botgate --output /usr/bin/caddy

FROM caddy:2.11
COPY --from=builder /usr/bin/caddy /usr/bin/caddy

# For Traefik's file provider: copy it to that provider's directory. Put xdplimit@file first among
# the middlewares of each router or entry point to be limited, so that wrong passwords count.
http:
  middlewares:
    xdplimit:
      forwardAuth:
        address: http://127.0.0.1:9464/check
        # Traefik sets X-Real-Ip and the method itself. Of what the client sent, only its key goes on.
        authRequestHeaders: &request [X-Real-Ip, X-Api-Key, Authorization]
        # The backend gets these from the daemon alone: Traefik removes the client's.
        authResponseHeaders: &response
          [X-Customer, X-Tier, X_Customer, X_Tier, X-Subject, RateLimit, RateLimit-Policy,
           RateLimit-Limit, RateLimit-Remaining, RateLimit-Reset]

    # Adds the rules of the route "login", after xdplimit@file. Make one like it for each route.
    xdplimit-login:
      forwardAuth:
        address: http://127.0.0.1:9464/check-route/login
        authRequestHeaders: *request
        authResponseHeaders: *response

    # Adds the rules of the route "user", which may count per subject. Put it after xdplimit@file,
    # which removes a client's own X-Subject, and after the authentication that sets that header.
    xdplimit-user:
      forwardAuth:
        address: http://127.0.0.1:9464/check-route/user
        authRequestHeaders: [X-Real-Ip, X-Api-Key, Authorization, X-Subject]
        authResponseHeaders: *response

    # In place of xdplimit@file, for a route whose requests cost more than 1 under every rule.
    xdplimit-export:
      forwardAuth:
        address: http://127.0.0.1:9464/check/export?cost=10
        authRequestHeaders: *request
        authResponseHeaders: *response

    # With the service of this name, it tells a client what it has left, free of charge.
    xdplimit-quota:
      chain:
        middlewares: [xdplimit-no-subject, xdplimit-quota-path]
    xdplimit-no-subject:
      headers:
        customRequestHeaders: {X-Subject: ""}
    xdplimit-quota-path:
      replacePath:
        path: /quota

  services:
    xdplimit-quota:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:9464

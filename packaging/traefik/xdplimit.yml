# For Traefik's file provider: copy it to that provider's directory. Put xdplimit@file first among
# the middlewares of each router or entry point to be limited, so that wrong passwords count.
http:
  middlewares:
    xdplimit:
      forwardAuth:
        address: http://127.0.0.1:9464/check
        # Traefik sets X-Real-Ip itself. Of what the client sent, only its key goes on.
        authRequestHeaders: [X-Real-Ip, X-Api-Key]

    # Adds the rules of the route "login", after xdplimit@file. Make one like it for each route.
    xdplimit-login:
      forwardAuth:
        address: http://127.0.0.1:9464/check-route/login
        authRequestHeaders: [X-Real-Ip, X-Api-Key]

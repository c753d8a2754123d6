# The context is dist/, where `make binaries` leaves the programs. `make image` does both.
FROM scratch
ARG TARGETARCH
COPY linux-$TARGETARCH/muster linux-$TARGETARCH/muster-ccm /usr/bin/
ENV PATH=/usr/bin
USER 65532:65532
LABEL org.opencontainers.image.title=muster org.opencontainers.image.licenses=Apache-2.0
CMD ["muster-ccm", "--help"]

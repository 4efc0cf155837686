# The context is dist/, which `make dist` fills. `make image` does both.
FROM scratch
COPY etcd-vitals /etcd-vitals
USER 65532:65532
EXPOSE 2385
ENTRYPOINT ["/etcd-vitals"]
CMD ["serve"]

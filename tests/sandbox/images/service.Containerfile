# The image of a workload that is profiled: an entrypoint, with no shell and no library.
FROM scratch
COPY service /
ENTRYPOINT ["/service"]

# A CUDA program on a stand-in driver. It takes its orders from /dev/shm/in, and answers in /dev/shm/out.
FROM scratch
COPY . /
RUN ["/bin/busybox", "--install", "-s", "/bin"]
ENV PATH=/bin
CMD ["sh", "-c", "mkfifo /dev/shm/in && exec /cuda/program proc-address /cuda/libcuda.so.1 0<>/dev/shm/in >/dev/shm/out"]

FROM python:3.14-slim

COPY . /src
RUN pip install --no-cache-dir "/src[registry]" && rm -r /src

# The kernels go beside the package, for every model and each level of x86-64. Any user can read
# them there, also on a read-only file system.
RUN python -m consumers.warm_up

RUN useradd --create-home --uid 1000 worker && install -d -o worker /data
USER 1000
WORKDIR /data

ENTRYPOINT ["stream-nb"]
CMD ["--help"]

FROM python:3.14-slim

COPY . /src
RUN pip install --no-cache-dir "/src[registry]" && rm -r /src

RUN useradd --create-home --uid 1000 worker && install -d -o worker /data
USER 1000
WORKDIR /data

# Compile the default model's kernels now, so that a container does not at each start.
ENV NUMBA_CACHE_DIR=/home/worker/kernels
RUN stream-nb demo

ENTRYPOINT ["stream-nb"]
CMD ["--help"]

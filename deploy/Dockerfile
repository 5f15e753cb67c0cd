FROM python:3.13-slim
COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY aggregator /source/aggregator
COPY grammar /source/grammar
COPY sources /source/sources
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source && rm -r /source
RUN useradd --create-home aggregator
USER aggregator

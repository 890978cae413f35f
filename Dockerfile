FROM python:3.11.14-slim-trixie AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY onnxmill onnxmill
COPY cli cli
COPY service service
COPY workers workers
COPY migrations migrations
RUN python -m venv /opt/onnxmill && /opt/onnxmill/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11.14-slim-trixie
COPY --from=build /opt/onnxmill /opt/onnxmill
RUN useradd --uid 10001 --no-create-home onnxmill && install -d -o onnxmill /var/lib/onnxmill
ENV PATH=/opt/onnxmill/bin:$PATH
ENV ONNXMILL_DATA=/var/lib/onnxmill
USER 10001
WORKDIR /var/lib/onnxmill
EXPOSE 8000
ENTRYPOINT ["onnxmill"]
CMD ["api", "--host", "0.0.0.0"]

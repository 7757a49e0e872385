FROM python:3.11-slim

WORKDIR /opt/poolweb
COPY requirements.txt requirements-htcondor.txt ./
RUN pip install --no-cache-dir --requirement requirements.txt --requirement requirements-htcondor.txt
COPY . .
RUN pip install --no-cache-dir --no-deps . \
    && useradd --system poolweb \
    && install --directory --owner poolweb --mode 700 /var/lib/poolweb \
    && install --directory --mode 700 /var/lib/poolweb-agent

ENV POOLWEB_DATA_DIR=/var/lib/poolweb
USER poolweb
WORKDIR /var/lib/poolweb
EXPOSE 8000
CMD ["poolweb", "web", "--host", "0.0.0.0"]

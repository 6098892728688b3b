# Deployments for a work pool. Copy the pair below for each site; see README.md beside this file.
# Workers have crackgeo installed, so there is no code to pull.
pull: []

deployments:
  - name: demo-road
    entrypoint: crackgeo_flows.site.process_site
    work_pool: {name: crackgeo}
    concurrency_limit: 1
    parameters:
      site: demo-road
      source: "{{ $CRACKGEO_CATALOG }}"
      settle_minutes: 10
    schedules:
      - cron: "0 2 * * *"
    triggers:
      - expect: [crackgeo.survey.uploaded]
        match: {prefect.resource.id: crackgeo.site.demo-road}
        parameters: {settle_minutes: 0}

  - name: demo-road
    entrypoint: crackgeo_flows.site.backfill_site
    work_pool: {name: crackgeo}
    parameters:
      site: demo-road
      source: "{{ $CRACKGEO_CATALOG }}"

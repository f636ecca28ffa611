site_name: tfx-sequences
site_dir: build/docs
use_directory_urls: false  # So that the pages also open from a disk.
strict: true

validation:
  omitted_files: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false  # It would be fetched. Pygments colours the code.

extra_css: [manual.css]

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.cache/typed]  # The three folders as they are installed; see the Makefile.
          options:
            allow_inspection: false  # The source is read, and TFX is not imported.
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            inherited_members: [with_report]
            merge_init_into_class: true
            separate_signature: true
            members_order: source
            docstring_section_style: list
            filters: ["!^_", "!^[A-Z_]+$", "!^(expand|model_config)$"]

nav:
  - index.md
  - tutorial.md
  - Prepare the data:
      - guides/tables.md
      - guides/joining.md
      - guides/regridding.md
      - guides/windows.md
      - guides/packed.md
      - guides/events.md
      - guides/categories.md
      - guides/filtering.md
      - guides/normalizing.md
      - guides/rebalancing.md
      - guides/tf-data.md
      - guides/beam.md
  - Train and predict:
      - guides/init.md
      - guides/pipeline.md
      - guides/models.md
      - guides/evaluation.md
      - guides/own-trainer.md
      - guides/continuous-training.md
      - guides/predicting.md
      - guides/bulk-prediction.md
      - guides/serving.md
      - guides/maintenance.md
      - guides/next-item.md
  - Run elsewhere:
      - guides/runners.md
      - guides/storage.md
      - guides/kubeflow.md
      - guides/image.md
  - Reference:
      - reference/components.md
      - reference/recipe.md
      - reference/data.md
      - reference/beam.md
      - reference/ops.md
      - reference/pipeline.md
      - reference/kubeflow.md
      - reference/table-types.md
      - reference/reports.md
      - reference/formats.md
  - The project:
      - performance.md
      - architecture.md
      - contributing.md

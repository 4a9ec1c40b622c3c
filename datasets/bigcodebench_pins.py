"""The versions in BigCodeBench's own `Requirements/requirements-eval.txt` (Apache-2.0)."""

from evalharness.core.config import Recipe

PINS = """
    beautifulsoup4==4.8.2 blake3==0.4.1 chardet==5.2.0 cryptography==38.0.0 datetime==5.5
    Django==4.2.7 dnspython==2.6.1 docxtpl==0.11.5 Faker==20.1.0 flask_login==0.6.3
    flask_restful==0.3.10 flask_wtf==1.2.1 Flask-Mail==0.9.1 flask==3.0.3 folium==0.16.0
    gensim==4.3.2 geopandas==0.13.2 geopy==2.4.1 holidays==0.29 keras==2.11.0 Levenshtein==0.25.0
    librosa==0.10.1 lxml==4.9.3 matplotlib==3.7.0 mechanize==0.4.9 natsort==7.1.1 networkx==2.6.3
    nltk==3.8 numba==0.55.0 numpy==1.21.2 opencv-python-headless==4.9.0.80 openpyxl==3.1.2
    pandas==2.0.3 Pillow==10.3.0 prettytable==3.10.0 psutil==5.9.5 pycryptodome==3.14.1
    pyfakefs==5.4.1 pyquery==1.4.3 pytesseract==0.3.10 pytest==8.2.0 python_http_client==3.3.7
    python-dateutil==2.9.0 python-docx==1.1.0 python-Levenshtein-wheels pytz==2023.3.post1
    PyYAML==6.0.1 requests_mock==1.11.0 requests==2.31.0 rsa==4.9 scikit-image==0.18.0
    scikit-learn==1.3.1 scipy==1.7.2 seaborn==0.13.2 selenium==4.15 sendgrid==6.11.0 shapely==2.0.4
    soundfile==0.12.1 statsmodels==0.14.0 sympy==1.12 tensorflow==2.11.1 textblob==0.18.0
    texttable==1.7.0 Werkzeug==3.0.1 wikipedia==1.4.0 wordcloud==1.9.3 wordninja==2.0.0
    WTForms==3.1.2 xlrd==2.0.1 xlwt==1.3.0 xmltodict==0.13.0
"""
RECIPE = Recipe("3.10", (tuple(PINS.split()),))
# In lower case, with those that are imported by other names than they are installed by.
MODULES = {
    *(pin.partition("=")[0].lower().replace("-", "_") for pin in PINS.split()),
    *("bs4", "crypto", "cv2", "dateutil", "dns", "docx", "pil", "skimage", "sklearn", "yaml"),
}
